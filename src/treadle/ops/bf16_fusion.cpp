#include "treadle/ops/bf16_fusion.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "treadle/ops/step_index.h"

namespace treadle {
namespace {

/// Gives a step another node with the same outputs, if the backend has a kernel for it.
bool replace(Step& step, Node node, Backend& backend) {
  node.outputs = step.node.outputs;
  std::unique_ptr<Kernel> kernel = backend.prepare(node);
  if (!kernel) return false;
  step.node = std::move(node);
  step.kernel = std::move(kernel);
  return true;
}

void share_roundings(std::vector<Step>& steps, Backend& backend) {
  std::unordered_map<const Storage*, std::vector<const Node*>> roundings;  // of a storage's present values
  std::unordered_map<const Storage*, Tensor> twins;                        // from a repeat to the first
  for (Step& step : steps) {
    const Node& node = step.node;
    for (const int index : node.op->writes) roundings.erase(node.inputs[index].storage().get());
    // A frozen weight is expanded anew each time, so that no more than one exists.
    if (node.op->name == "round_rows" && node.inputs[0].dtype() == DType::f32 &&
        node.inputs[0].layout() == Layout::plain) {
      std::vector<const Node*>& earlier = roundings[node.inputs[0].storage().get()];
      const auto same =
          std::ranges::find_if(earlier, [&](const Node* one) { return same_view(one->inputs[0], node.inputs[0]); });
      if (same == earlier.end()) {
        earlier.push_back(&node);
      } else {
        twins[node.outputs[0].storage().get()] = (*same)->outputs[0];
      }
    } else if (node.op->name == "bf16_product") {
      Node shared = node;
      for (Tensor& input : std::span(shared.inputs).first(2)) {
        if (const auto twin = twins.find(input.storage().get()); twin != twins.end()) input = twin->second;
      }
      replace(step, std::move(shared), backend);
    }
  }
}

/// The product moves down to the add. The step that it leaves has no reader then.
void join_adds(std::vector<Step>& steps, std::span<const Tensor> kept, Backend& backend) {
  const StepIndex index(steps, kept);
  std::unordered_map<const Storage*, const Node*> products;
  for (Step& step : steps) {
    const Node& node = step.node;
    // Nothing writes to a rounded factor, but a bias may change.
    if (!node.op->writes.empty())
      std::erase_if(products, [](const auto& one) { return one.second->inputs[2].defined(); });
    if (node.op->name == "bf16_product" && !node.inputs[3].defined()) products[node.outputs[0].storage().get()] = &node;
    if (node.op->name != "add") continue;
    for (const int side : {1, 0}) {
      const auto found = products.find(node.inputs[side].storage().get());
      if (found == products.end()) continue;
      Node joined = *found->second;
      joined.inputs[3] = node.inputs[1 - side];
      if (index.consumes(node.inputs[side], joined.outputs[0]) &&
          joined.inputs[3].shape() == joined.outputs[0].shape() && replace(step, std::move(joined), backend)) {
        break;
      }
    }
  }
}

bool is_own(const Step& step) { return step.node.op->name == "round_rows" || step.node.op->name == "bf16_product"; }

void drop_unread(std::vector<Step>& steps, std::span<const Tensor> kept) {
  std::unordered_set<const Storage*> read;
  for (const Tensor& tensor : kept) read.insert(tensor.storage().get());
  for (Step& step : std::views::reverse(steps)) {
    if (is_own(step) && !read.contains(step.node.outputs[0].storage().get())) {
      step.kernel.reset();
      continue;
    }
    for (const Tensor& input : step.node.inputs) read.insert(input.storage().get());
  }
  std::erase_if(steps, [](const Step& step) { return is_own(step) && !step.kernel; });
}

}  // namespace

void fuse_bf16_products(std::vector<Step>& steps, std::span<const Tensor> kept, Backend& backend) {
  if (std::ranges::none_of(steps, is_own)) return;
  share_roundings(steps, backend);
  join_adds(steps, kept, backend);
  drop_unread(steps, kept);
}

}  // namespace treadle
