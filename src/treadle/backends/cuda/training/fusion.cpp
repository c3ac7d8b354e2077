#include "treadle/backends/cuda/training/fusion.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "treadle/backends/cuda/training/joined_product.h"
#include "treadle/backends/cuda/training/rewrite.h"
#include "treadle/backends/cuda/training/update.h"
#include "treadle/base/format.h"

namespace treadle::cuda {
namespace {

bool is_update(const Node& node) {
  return is_op(node, "accumulate") || is_op(node, "sum_of_squares") || is_op(node, "adamw_step");
}

/// The neighbours of one op from `begin` on, as far as none touches what another writes.
std::vector<Node> independent_nodes(const std::vector<Step>& steps, size_t begin) {
  std::vector<Node> nodes;
  std::unordered_map<const Storage*, bool> written;  // of all that are touched
  for (size_t at = begin; at < steps.size() && steps[at].node.op == steps[begin].node.op; ++at) {
    const Node& node = steps[at].node;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (!node.inputs[i].defined()) continue;
      const bool writes = std::ranges::count(node.op->writes, i) > 0;
      const auto [entry, is_new] = written.emplace(storage_of(node.inputs[i]), writes);
      if (!is_new && (writes || entry->second)) return nodes;
    }
    for (const Tensor& output : node.outputs) written[storage_of(output)] = true;
    nodes.push_back(node);
  }
  return nodes;
}

}  // namespace

std::unordered_map<const Storage*, std::vector<Use>> Rewrite::find_uses() const {
  std::unordered_map<const Storage*, std::vector<Use>> uses;
  for (size_t at = 0; at < steps.size(); ++at) {
    const std::vector<Tensor>& inputs = steps[at].node.inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].defined()) uses[storage_of(inputs[i])].push_back({at, i});
    }
  }
  for (const Tensor& tensor : kept) uses[storage_of(tensor)].push_back({steps.size(), 0});
  return uses;
}

Node& Rewrite::change(size_t step) const {
  steps[step].kernel.reset();
  return steps[step].node;
}

void Rewrite::remove(size_t step) const { change(step) = {}; }

void Rewrite::drop_unread() const {
  std::unordered_set<const Storage*> read;
  for (const Tensor& tensor : kept) read.insert(storage_of(tensor));
  const auto is_read = [&](const Tensor& output) { return read.contains(storage_of(output)); };
  for (size_t at = steps.size(); at-- > 0;) {
    const Node& node = steps[at].node;
    if (!node.outputs.empty() && node.op->writes.empty() && std::ranges::none_of(node.outputs, is_read)) remove(at);
    for (const Tensor& input : node.inputs) read.insert(storage_of(input));
  }
  std::erase_if(steps, [](const Step& step) { return step.node.op == nullptr; });
}

Tensor view_in(const Tensor& whole, const Tensor& view) {
  return whole.as_strided(view.shape(), view.strides(),
                          static_cast<int64_t>(view.offset()) / block_bytes(view.dtype()));
}

Tensor narrow_twin(const Tensor& tensor) { return Tensor::unplaced({tensor.shape(), DType::bf16}, tensor.backend()); }

void fuse_training(std::vector<Step>& steps, std::span<const Tensor> kept, Device& device) {
  if (std::ranges::none_of(steps, [](const Step& step) { return is_op(step.node, "bf16_product"); })) return;
  Rewrite rewrite = {.steps = steps, .kept = kept, .device = device};
  for (size_t at = 0; at < steps.size(); ++at) {
    if (is_op(steps[at].node, "bf16_product")) rewrite.change(at) = JoinedProduct::of(steps[at].node).node();
  }
  for (const auto pass : {narrow_attention, share_roundings, join_sums, narrow_tensors, join_activations}) {
    pass(rewrite);
    rewrite.drop_unread();
  }
  for (Step& step : steps) {
    if (!step.kernel) step.kernel = device.prepare(step.node);
    if (!step.kernel) fail(ErrorKind::unsupported, "{}: CUDA has no kernel for it in bf16.", step.node.op->name);
  }
}

void batch_updates(std::vector<Step>& steps, Device& device) {
  for (size_t at = 0; at < steps.size(); ++at) {
    if (!is_update(steps[at].node)) continue;
    const std::vector<Node> nodes = independent_nodes(steps, at);
    if (nodes.size() < 2) continue;
    auto kernel = std::make_unique<Kernel>(device);
    add_updates(nodes, *kernel);
    for (const Node& node : nodes) {  // so that the planner keeps them all until then
      std::ranges::copy(node.inputs, std::back_inserter(kernel->workspaces));
      std::ranges::copy(node.outputs, std::back_inserter(kernel->workspaces));
    }
    for (size_t idle = 1; idle < nodes.size(); ++idle) steps[at++].kernel = std::make_unique<Kernel>(device);
    steps[at].kernel = std::move(kernel);
  }
}

}  // namespace treadle::cuda
