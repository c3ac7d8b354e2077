// The passes that put bf16 in place of f32.
#include <functional>
#include <optional>
#include <utility>

#include "treadle/backends/cuda/training/rewrite.h"
#include "treadle/core/recording.h"
#include "treadle/ops/fusion/step_index.h"
#include "treadle/ops/shape/copy.h"

namespace treadle::cuda {
namespace {

/// Expanded frozen matrices are kept for a second use within this many bytes, which hold a layer of an 8B model.
constexpr int64_t most_expanded_bytes = 512 << 20;

/// Whether a step of "round_rows" leaves each value at its place in the storage.
bool rounds_all(const Node& node) {
  if (!is_op(node, "round_rows")) return false;
  const Tensor& x = node.inputs[0];
  return has_whole_pieces(x) && std::cmp_equal(x.bytes(), x.storage()->size);
}

bool round_alike(const Node& one, const Node& other) {
  return same_view(one.inputs[0], other.inputs[0]) || (rounds_all(one) && rounds_all(other));
}

/// Whether a kernel for mixed operands takes the node.
bool is_mixable(const Node& node) {
  if (is_op(node, "norm") || is_op(node, "norm_gradient")) return is_mixable_norm(node);
  if (is_op(node, "rope")) return is_mixable_rope(node);
  return (is_op(node, "activation") || is_op(node, "activation_gradient")) &&
         std::ranges::all_of(node.inputs, has_whole_pieces);
}

/// What a norm normalizes stays f32, and with it the residual stream.
bool reads_narrow(const Node& node, size_t input) {
  if (!is_mixable(node) || is_op(node, "norm")) return false;
  return is_op(node, "norm_gradient") ? input == 2 : !is_op(node, "rope") || input == 0;
}

bool writes_narrow(const Node& node, size_t output) {
  if (!has_whole_pieces(node.outputs[output])) return false;
  if (is_op(node, "joined_product")) return true;
  return is_mixable(node) && (output == 0 || is_op(node, "activation_gradient"));
}

class Narrower {
 public:
  explicit Narrower(const Rewrite& rewrite) : rewrite_(rewrite), uses_(rewrite.find_uses()) {}

  void narrow(size_t at, size_t output) {
    const Node& writer = rewrite_.steps[at].node;
    const Tensor wide = writer.outputs[output];
    const bool widens = rewrite_.widened.contains(storage_of(wide));
    if (wide.dtype() != DType::f32 || !(widens || writes_narrow(writer, output))) return;
    const Readers readers = readers_of(wide);
    const bool is_wanted = readers.rounding || std::ranges::any_of(writer.inputs, is_narrow);
    if (!is_wanted || (readers.need_f32 && !(readers.rounding && is_op(writer, "norm_gradient")))) return;
    if (widens) {
      if (!readers.rounding) redirect(readers.mixed, writer.inputs[0]);
      return;
    }
    const Tensor twin =
        readers.rounding ? rewrite_.steps[*readers.rounding].node.outputs[0].reshape(wide.shape()) : narrow_twin(wide);
    if (readers.rounding) rewrite_.remove(*readers.rounding);
    if (readers.need_f32) return rewrite_.change(at).outputs.push_back(twin);
    rewrite_.change(at).outputs[output] = twin;
    redirect(readers.mixed, twin);
  }

 private:
  struct Readers {
    std::optional<size_t> rounding;
    std::vector<Use> mixed;
    bool need_f32 = false;
  };

  Readers readers_of(const Tensor& wide) {
    Readers readers;
    for (const Use& use : uses_[storage_of(wide)]) {
      const Node* node = use.step < rewrite_.steps.size() ? &rewrite_.steps[use.step].node : nullptr;
      if (node != nullptr && !node->op->writes.empty()) return {.need_f32 = true};  // it may change in between
      if (node != nullptr && rounds_all(*node) && !readers.rounding) {
        readers.rounding = use.step;
      } else if (node != nullptr && reads_narrow(*node, use.input) && node->inputs[use.input].offset() % 32 == 0) {
        readers.mixed.push_back(use);
      } else {
        readers.need_f32 = true;
      }
    }
    return readers;
  }

  void redirect(const std::vector<Use>& uses, const Tensor& twin) const {
    for (const Use& use : uses) {
      Tensor& input = rewrite_.change(use.step).inputs[use.input];
      input = view_in(twin, input);
    }
  }

  const Rewrite& rewrite_;
  std::unordered_map<const Storage*, std::vector<Use>> uses_;
};

/// Adds the one step that `call` dispatches, and returns its node.
Node& add_step(std::vector<Step>& steps, const ScopeName& scope, Device& device, const std::function<void()>& call) {
  Recording recording(device);
  recording.scope = scope;
  call();
  return steps.emplace_back(std::move(recording.steps.at(0))).node;
}

/// The inputs of attention or its gradient that hold heads; none for another step.
std::vector<size_t> heads_to_narrow(const Step& step) {
  const bool backward = is_op(step.node, "packed_attention_gradient");
  if (!backward && !is_op(step.node, "packed_attention")) return {};
  const auto heads = backward ? std::vector<size_t>{0, 1, 2, 6, 8} : std::vector<size_t>{0, 1, 2};
  const auto fits = [&](size_t i) { return !is_narrow(step.node.inputs[i]) && has_whole_pieces(step.node.inputs[i]); };
  return std::ranges::all_of(heads, fits) ? heads : std::vector<size_t>();
}

}  // namespace

void narrow_attention(Rewrite& rewrite) {
  std::vector<Step> steps;
  for (Step& step : rewrite.steps) {
    const std::vector<size_t> heads = heads_to_narrow(step);
    const ScopeName scope = step.scope;
    for (const size_t input : heads) {
      Tensor& x = step.node.inputs[input];
      add_step(steps, scope, rewrite.device, [&] { x = round_rows(x.reshape({x.size(0), -1})).reshape(x.shape()); });
      step.kernel.reset();
    }
    const size_t at = steps.size();
    steps.push_back(std::move(step));
    for (size_t output = 0; output < (heads.empty() ? 0 : heads.size() - 2); ++output) {
      const Tensor twin = narrow_twin(steps[at].node.outputs[output]);
      const Tensor wide = std::exchange(steps[at].node.outputs[output], twin);
      add_step(steps, scope, rewrite.device, [&] { cast(twin, DType::f32); }).outputs[0] = wide;
      steps.back().kernel.reset();
      rewrite.widened[storage_of(wide)] = twin;
    }
  }
  rewrite.steps = std::move(steps);
}

void share_roundings(Rewrite& rewrite) {
  struct Rounding {
    const Node* node;
    int64_t expanded_before;
  };
  std::unordered_map<const Storage*, std::vector<Rounding>> roundings;   // of a storage's present values
  std::unordered_map<const Storage*, Tensor> widened = rewrite.widened;  // likewise
  std::unordered_map<const Storage*, Tensor> twins;                      // from a repeat to the first
  int64_t expanded = 0;
  for (size_t at = 0; at < rewrite.steps.size(); ++at) {
    const Node& node = rewrite.steps[at].node;
    const bool reads_factors = is_op(node, "joined_product") || is_op(node, "column_sums") ||
                               is_op(node, "packed_attention") || is_op(node, "packed_attention_gradient");
    for (size_t i = 0; reads_factors && i < node.inputs.size(); ++i) {
      if (const auto twin = twins.find(storage_of(node.inputs[i])); twin != twins.end())
        rewrite.change(at).inputs[i] = view_in(twin->second, node.inputs[i]);
    }
    for (const int input : node.op->writes) {
      roundings.erase(storage_of(node.inputs[input]));
      widened.erase(storage_of(node.inputs[input]));
    }
    if (!is_op(node, "round_rows")) continue;

    const Tensor& x = node.inputs[0];
    const bool is_frozen = x.layout() != Layout::plain;
    std::vector<Rounding>& earlier = roundings[storage_of(x)];
    const auto same = std::ranges::find_if(earlier, [&](const Rounding& one) {
      return round_alike(*one.node, node) && (!is_frozen || expanded - one.expanded_before <= most_expanded_bytes);
    });
    if (const auto source = widened.find(storage_of(x)); source != widened.end() && rounds_all(node)) {
      twins[storage_of(node.outputs[0])] = source->second;
    } else if (same != earlier.end()) {
      twins[storage_of(node.outputs[0])] = same->node->outputs[0];
    } else {
      earlier.push_back({&node, expanded});
      expanded += is_frozen ? node.outputs[0].bytes() : 0;
    }
  }
}

void narrow_tensors(Rewrite& rewrite) {
  Narrower narrower(rewrite);
  for (size_t at = 0; at < rewrite.steps.size(); ++at) {
    for (size_t output = 0; output < rewrite.steps[at].node.outputs.size(); ++output) narrower.narrow(at, output);
  }
}

}  // namespace treadle::cuda
