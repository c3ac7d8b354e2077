#include "treadle/ops/attention/packed_attention.h"

#include <cmath>
#include <limits>

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/retry_contiguous.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<Tensor> inputs_of(const PackedAttention& parts) {
  return {parts.query, parts.key, parts.value, parts.starts, parts.terms.sinks, parts.terms.slopes};
}

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor query = input(node, 0, "query").is({DType::f32, DType::bf16}).has_rank(3);
  const Tensor key = input(node, 1, "key").is(query.dtype()).has_rank(3);
  const Tensor value = input(node, 2, "value").is(query.dtype()).has_rows_of(key);
  const Tensor starts = input(node, 3, "starts").is(DType::i32).has_rank(1);
  const int64_t heads = query.size(1);
  input(node, 1, "key").has_shape({query.size(0), key.size(1), query.size(2)});
  optional_input(node, 4, "sinks").is(DType::f32).has_shape({heads});
  optional_input(node, 5, "slopes").is(DType::f32).has_shape({heads});
  if (key.size(1) == 0 || heads % key.size(1) != 0) {
    fail(ErrorKind::invalid_argument, "{}: the query's {} heads must be a multiple of the key's {}.", node.op->name,
         heads, key.size(1));
  }
  if (starts.size(0) < (query.size(0) > 0 ? 2 : 1)) {
    fail(ErrorKind::invalid_argument, "{}: starts is {}, but needs each sequence's start and then the end.",
         node.op->name, to_string(starts));
  }
  const auto& attributes = node.get<AttentionAttributes>();
  if (attributes.window < 0 || attributes.soft_cap < 0 || !std::isfinite(attributes.soft_cap) ||
      attributes.latent_width != 0) {
    fail(ErrorKind::invalid_argument,
         "{}: the window ({}) and the soft cap ({}) must be finite and 0 or more, and the latent width ({}) 0.",
         node.op->name, attributes.window, attributes.soft_cap, attributes.latent_width);
  }
  return {{{query.size(0), heads, value.size(2)}, query.dtype()}, {{query.size(0), heads}}};
}

/// Runs a node of bf16 tensors in f32, and rounds its outputs.
std::optional<std::vector<Tensor>> retry_widened(const Node& node) {
  if (node.inputs[0].dtype() == DType::f32) return retry_contiguous(node);
  std::vector<Tensor> inputs = node.inputs;
  for (Tensor& x : inputs) {
    if (x.defined() && x.dtype() == DType::bf16) x = cast(x, DType::f32);
  }
  std::vector<Tensor> outputs = dispatch(*node.op, inputs, node.attributes);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = cast(outputs[i], node.outputs[i].dtype());
  return outputs;
}

/// The composites' tensors are [kv_heads, heads for each or 1, tokens, columns].
class Heads {
 public:
  explicit Heads(const Node& node)
      : parts(PackedAttention::of(node)), tokens_(parts.key.size(0)), kv_heads_(parts.key.size(1)) {}

  /// From and to [tokens, heads, columns].
  Tensor split(const Tensor& x) const {
    return contiguous(x.transpose(0, 1)).reshape({kv_heads_, x.size(1) / kv_heads_, tokens_, x.size(2)});
  }
  Tensor join(const Tensor& x) const {
    return contiguous(x.reshape({x.size(0) * x.size(1), tokens_, x.size(3)}).transpose(0, 1));
  }
  Tensor for_each_head(const Tensor& x) const { return x.reshape({kv_heads_, x.size(0) / kv_heads_, 1, 1}); }

  /// Scaled and capped.
  Tensor scores() const {
    const float cap = parts.attributes.soft_cap;
    const Tensor scaled = matmul(split(parts.query), split(parts.key).transpose(2, 3)) * parts.attributes.scale;
    return cap > 0 ? tanh(scaled / cap) * cap : scaled;
  }

  /// Less the slopes' share, and minus infinity where the query does not see the key.
  Tensor masked(Tensor scores) const {
    const Tensor tokens = arange(tokens_, scores.backend());
    const Tensor sequences = sum(cast(less_equal(parts.starts, tokens.unsqueeze(1)), DType::i32));
    const Tensor offset = tokens.unsqueeze(1) - tokens;
    const Tensor distance = maximum(offset, -offset);
    const int64_t window = parts.attributes.window;
    Tensor visible = equal(sequences, sequences.transpose(0, 1));
    if (parts.attributes.causal) visible = logical_and(visible, less_equal(0, offset));
    if (window > 0 && window < tokens_) visible = logical_and(visible, less(distance, static_cast<double>(window)));
    if (parts.terms.slopes.defined()) scores = scores - for_each_head(parts.terms.slopes) * cast(distance, DType::f32);
    return where(visible, scores, -std::numeric_limits<double>::infinity());
  }

  const PackedAttention parts;

 private:
  int64_t tokens_;
  int64_t kv_heads_;
};

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_widened(node)) return *outputs;
  const Heads heads(node);
  const Shape& totals_shape = node.outputs[1].shape();
  Backend& backend = node.inputs[0].backend();
  if (totals_shape[0] == 0) return {full({node.outputs[0].shape()}, 0, backend), full({totals_shape}, 0, backend)};
  const Tensor scores = heads.masked(heads.scores());
  const Tensor sinks = heads.parts.terms.sinks.defined() ? heads.for_each_head(heads.parts.terms.sinks) : Tensor();
  const Tensor greatest = sinks.defined() ? maximum(max(scores), sinks) : max(scores);
  const Tensor weights = exp(scores - greatest);
  const Tensor totals = sinks.defined() ? sum(weights) + exp(sinks - greatest) : sum(weights);
  return {heads.join(matmul(weights / totals, heads.split(heads.parts.value))),
          heads.join(log(totals) + greatest).reshape(totals_shape)};
}

std::vector<Tensor> differentiate(const Node& node, const std::vector<Tensor>& gradients) {
  const PackedAttention parts = PackedAttention::of(node);
  const Tensor& log_totals = node.outputs[1];
  std::vector<Tensor> results =
      packed_attention_gradient(parts, node.outputs[0], log_totals, cast(gradients[0], node.outputs[0].dtype()));
  for (Tensor& result : results) result = cast(result, DType::f32);  // as the tape keeps them
  results.resize(node.inputs.size());
  if (const Tensor& sinks = parts.terms.sinks; sinks.requires_gradient()) {
    const Tensor agreement = sum(cast(node.outputs[0], DType::f32) * gradients[0]).reshape(log_totals.shape());
    results[4] = -sum(exp(sinks - log_totals) * agreement, 0).reshape(sinks.shape());
  }
  return results;
}

std::vector<TensorSpec> infer_gradient(const Node& node) {
  const std::vector<TensorSpec> outputs = infer(node);
  const DType dtype = outputs[0].dtype;
  input(node, 6, "result").is(dtype).has_shape(outputs[0].shape);
  input(node, 7, "log_totals").is(DType::f32).has_shape(outputs[1].shape);
  input(node, 8, "gradient").is(dtype).has_shape(outputs[0].shape);
  return {{node.inputs[0].shape(), dtype}, {node.inputs[1].shape(), dtype}, {node.inputs[2].shape(), dtype}};
}

std::vector<Tensor> expand_gradient(const Node& node) {
  if (auto outputs = retry_widened(node)) return *outputs;
  const Heads heads(node);
  const PackedAttention& parts = heads.parts;
  const Tensor gradient = heads.split(node.inputs[8]);
  const Tensor scores = heads.scores();
  const Tensor weights = exp(heads.masked(scores) - heads.split(node.inputs[7].unsqueeze(2)));
  const Tensor agreement = sum(gradient * heads.split(node.inputs[6]));
  Tensor of_scores =
      weights * (matmul(gradient, heads.split(parts.value).transpose(2, 3)) - agreement) * parts.attributes.scale;
  if (const double cap = parts.attributes.soft_cap; cap > 0)
    of_scores = of_scores * (1 - scores * scores / (cap * cap));
  return {heads.join(matmul(of_scores, heads.split(parts.key))),
          heads.join(sum(matmul(of_scores.transpose(2, 3), heads.split(parts.query)), 1)),
          heads.join(sum(matmul(weights.transpose(2, 3), gradient), 1))};
}

const Op& packed_attention_op =
    register_op({.name = "packed_attention", .infer = infer, .expand = expand, .gradient = differentiate});
const Op& gradient_op =
    register_op({.name = "packed_attention_gradient", .infer = infer_gradient, .expand = expand_gradient});

}  // namespace

PackedAttention PackedAttention::of(const Node& node) {
  const std::vector<Tensor>& in = node.inputs;
  return {.query = in[0],
          .key = in[1],
          .value = in[2],
          .starts = in[3],
          .terms = {.sinks = in[4], .slopes = in[5]},
          .attributes = node.get<AttentionAttributes>()};
}

Tensor packed_attention(const PackedAttention& parts) {
  return dispatch(packed_attention_op, inputs_of(parts), parts.attributes)[0];
}

std::vector<Tensor> packed_attention_gradient(const PackedAttention& parts, const Tensor& result,
                                              const Tensor& log_totals, const Tensor& gradient) {
  std::vector<Tensor> inputs = inputs_of(parts);
  inputs.insert(inputs.end(), {result, log_totals, gradient});
  return dispatch(gradient_op, inputs, parts.attributes);
}

}  // namespace treadle
