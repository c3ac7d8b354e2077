// The op "packed_attention" and its gradient, for bf16 tensors, or for f32 ones under `Bf16Compute`.
#include "treadle/ops/attention/packed_attention.h"

#include <algorithm>

#include "treadle/backends/cuda/flash/flash.h"
#include "treadle/backends/cuda/training/attention_problem.h"
#include "treadle/ops/training/bf16_compute.h"

namespace treadle::cuda {
namespace {

/// A tensor of heads, or for f32 a kernel's rounded copy of it.
class Rounded {
 public:
  Rounded(const Tensor& x, Kernel& kernel)
      : heads_{.heads = static_cast<int>(x.size(1)),
               .width = static_cast<int>(x.size(2)),
               .token_step = x.strides()[0],
               .head_step = x.strides()[1]},
        values_(x) {
    if (x.dtype() == DType::bf16) return;
    values_ = add_rounded(x.reshape({x.size(0) * x.size(1), x.size(2)}), kernel);
    heads_.head_step = padded_to_eight(heads_.width);
    heads_.token_step = heads_.heads * heads_.head_step;
  }

  RoundedHeads placed() const {
    RoundedHeads heads = heads_;
    heads.values = data<Bf16>(values_);
    return heads;
  }

 private:
  RoundedHeads heads_;
  Tensor values_;
};

ResultHeads result_heads(const Tensor& x) {
  return {.values = data<void>(x),
          .rounded = x.dtype() == DType::bf16,
          .heads = static_cast<int>(x.size(1)),
          .width = static_cast<int>(x.size(2))};
}

/// Heads of bf16 are read where they lie, in pieces of 16 bytes.
bool is_readable(const Tensor& x) {
  if (!x.defined() || x.dtype() != DType::bf16) return is_dense(x);
  const auto is_whole = [](int64_t count) { return count > 0 && count % 8 == 0; };
  const Shape& steps = x.strides();
  return x.layout() == Layout::plain && x.offset() % 16 == 0 && is_whole(x.size(2)) && is_whole(steps[0]) &&
         is_whole(steps[1]) && steps[2] == 1;
}

/// The kernels' width for this node, or 0 if they do not take it.
int width_for(const Node& node, const Kernel& kernel, bool backward) {
  if (node.inputs[0].dtype() == DType::f32 && !Bf16Compute::is_on()) return 0;
  if (!std::ranges::all_of(node.inputs, is_readable) || (backward && !is_dense(node.inputs[6]))) return 0;
  for (const int width : {64, 128, 256}) {
    if (std::max(node.inputs[0].size(2), node.inputs[2].size(2)) > width) continue;
    return packed_shared_bytes(width, backward) <= kernel.properties().shared_bytes_per_block ? width : 0;
  }
  return 0;
}

/// The counters for Hopper's kernels, or none where they do not take this node.
Tensor flash_counters(const Node& node, const Kernel& kernel, bool backward) {
  const PackedAttention parts = PackedAttention::of(node);
  const auto fits = [](const Tensor& x) {
    return x.count() > 0 && x.size(2) % 8 == 0 && x.size(2) <= flash::widest_head;
  };
  const bool taken = kernel.properties().warpgroups && fits(parts.key) && fits(parts.value) &&
                     !parts.terms.slopes.defined() && parts.attributes.scale > 0 &&
                     (!backward || parts.attributes.soft_cap == 0);
  return taken ? kernel.make_counters(2) : Tensor();
}

class Operands {
 public:
  Operands(const Node& node, Kernel& kernel)
      : parts_(PackedAttention::of(node)),
        query_(parts_.query, kernel),
        key_(parts_.key, kernel),
        value_(parts_.value, kernel),
        bad_starts_(kernel.fault(std::string(node.op->name) + ": starts must rise from 0 to the {1} tokens.")) {
    kernel.arithmetic = "f16";
  }

  PackedProblem problem(const Tensor& result, const Tensor& log_totals) const {
    const AttentionAttributes& attributes = parts_.attributes;
    const int64_t tokens = parts_.query.size(0);
    return {.query = query_.placed(),
            .key = key_.placed(),
            .value = value_.placed(),
            .tokens = static_cast<int>(tokens),
            .starts = data<int32_t>(parts_.starts),
            .sequences = static_cast<int>(parts_.starts.count() - 1),
            .window = static_cast<int>(attributes.window > 0 ? std::min(attributes.window, tokens) : tokens),
            .causal = attributes.causal,
            .scale = attributes.scale,
            .cap = attributes.soft_cap,
            .sinks = data<float>(parts_.terms.sinks),
            .slopes = data<float>(parts_.terms.slopes),
            .result = result_heads(result),
            .log_totals = data<float>(log_totals),
            .bad_starts = bad_starts_};
  }

 private:
  PackedAttention parts_;
  Rounded query_;
  Rounded key_;
  Rounded value_;
  Fault bad_starts_;
};

}  // namespace

bool packed_attention_kernel(const Node& node, Kernel& kernel) {
  const int width = width_for(node, kernel, false);
  if (width == 0) return false;
  const Operands operands(node, kernel);
  const Tensor counters = flash_counters(node, kernel, false);
  kernel.add_launch([=, out = node.outputs](const Stream& stream) {
    const PackedProblem problem = operands.problem(out[0], out[1]);
    if (counters.defined()) return flash::attend_packed(problem, data<unsigned>(counters), stream);
    attend_packed(problem, width, stream);
  });
  return true;
}

bool packed_attention_gradient_kernel(const Node& node, Kernel& kernel) {
  const int width = width_for(node, kernel, true);
  if (width == 0) return false;
  const Operands operands(node, kernel);
  const Tensor& given = node.inputs[8];
  const Rounded rounded(given, kernel);
  const int64_t padded_tokens = divide_up<int64_t>(given.size(0), flash::own_rows) * flash::own_rows;
  const Tensor statistics = kernel.add_workspace(given.size(1) * padded_tokens * 2 * int64_t{sizeof(float)});
  const Tensor counters = flash_counters(node, kernel, true);
  const auto size = [&](int input, int dimension) { return static_cast<int>(node.inputs[input].size(dimension)); };
  const int parts =
      counters.defined() ? flash::count_key_parts(size(0, 0), size(0, 1), size(1, 1), kernel.properties()) : 1;
  const int64_t part_bytes = (node.inputs[1].count() + node.inputs[2].count()) * int64_t{sizeof(float)};
  const Tensor scratch = parts > 1 ? kernel.add_workspace(parts * part_bytes) : Tensor();
  kernel.add_launch([=](const Stream& stream) {
    const PackedProblem problem = operands.problem(node.inputs[6], node.inputs[7]);
    const PackedGradients gradients = {.given = rounded.placed(),
                                       .statistics = data<float>(statistics),
                                       .padded_tokens = static_cast<int>(padded_tokens),
                                       .of_query = result_heads(node.outputs[0]),
                                       .of_key = result_heads(node.outputs[1]),
                                       .of_value = result_heads(node.outputs[2])};
    write_statistics(problem, gradients, stream);
    if (!counters.defined()) return differentiate_packed(problem, gradients, width, stream);
    flash::differentiate_packed(problem, gradients, {parts, data<float>(scratch)}, data<unsigned>(counters), stream);
  });
  return true;
}

}  // namespace treadle::cuda
