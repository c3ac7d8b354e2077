#include "treadle/ops/architecture/expert_mlp.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/retry_contiguous.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is(DType::f32).has_rank(2);
  const Tensor experts = input(node, 1, "experts").is(DType::i32).has_rows_of(x);
  input(node, 2, "weights").is(DType::f32).has_shape(experts.shape());
  return {infer_experts(node, node.get<ExpertAttributes>().count)};
}

Tensor gated(const Tensor& gate, const Tensor& up, const ExpertAttributes& attributes) {
  if (!attributes.clamp) return activate(gate, attributes.activation, up);
  const auto [limit, alpha] = *attributes.clamp;
  return activate(minimum(gate, limit) * alpha, attributes.activation,
                  (minimum(maximum(up, -limit), limit) + 1) / alpha);
}

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const auto [x, routes, residual, layers] = ExpertMlp::of(node);
  const int64_t tokens = x.size(0);
  const int64_t chosen = routes.experts.size(1);
  const int64_t count = layers.attributes.count;
  const Tensor choices = routes.experts.reshape({tokens * chosen});
  const Tensor copies =
      contiguous(x.unsqueeze(1).broadcast_to({tokens, chosen, x.size(1)})).reshape({tokens * chosen, x.size(1)});
  const Tensor gate = grouped_linear(copies, choices, layers.gate, count);
  const Tensor up = grouped_linear(copies, choices, layers.up, count);
  const Tensor each = grouped_linear(gated(gate, up, layers.attributes), choices, layers.down, count);
  const Tensor weighted = each.reshape({tokens, chosen, each.size(1)}) * routes.weights.unsqueeze(2);
  const Tensor y = sum(weighted, 1).reshape(node.outputs[0].shape());
  return {residual.defined() ? y + residual : y};
}

Cost cost(const Node& node) { return cost_of_experts(node, ExpertMlp::of(node).layers, node.inputs[1].size(1)); }

const Op& expert_mlp_op = register_op({.name = "expert_mlp", .infer = infer, .expand = expand, .cost = cost});

}  // namespace

TensorSpec infer_experts(const Node& node, int64_t count) {
  const Tensor& x = node.inputs[0];
  const int64_t intermediate = infer_stacked_linear(node, 4, count, x.size(1));
  if (infer_stacked_linear(node, 6, count, x.size(1)) != intermediate) {
    fail(ErrorKind::invalid_argument, "{}: gate is {} but up is {}; they must match.", node.op->name,
         to_string(node.inputs[4].shape()), to_string(node.inputs[6].shape()));
  }
  const Shape shape = {x.size(0), infer_stacked_linear(node, 8, count, intermediate)};
  optional_input(node, 3, "residual").is(DType::f32).has_shape(shape);
  return {shape};
}

Cost cost_of_experts(const Node& node, const ExpertLayers& layers, int64_t chosen) {
  const int64_t tokens = node.inputs[0].size(0);
  const double unread = 1 - chosen_share(tokens, chosen, layers.attributes.count);
  Cost cost = {.bytes = operand_bytes(node)};
  for (const Tensor& weight : {layers.gate.weight, layers.up.weight, layers.down.weight}) {
    const int64_t expert_values = weight.count() / layers.attributes.count;
    cost.bytes -= unread * static_cast<double>(weight.bytes());
    cost.operations += 2.0 * static_cast<double>(tokens * chosen * expert_values);
  }
  return cost;
}

ExpertMlp ExpertMlp::of(const Node& node) {
  const std::vector<Tensor>& in = node.inputs;
  return {.x = in[0],
          .routes = {in[1], in[2]},
          .residual = in[3],
          .layers = {{in[4], in[5]}, {in[6], in[7]}, {in[8], in[9]}, node.get<ExpertAttributes>()}};
}

Tensor expert_mlp(const ExpertMlp& parts) {
  const auto& [gate, up, down, attributes] = parts.layers;
  return dispatch(expert_mlp_op,
                  {parts.x, parts.routes.experts, parts.routes.weights, parts.residual, gate.weight, gate.bias,
                   up.weight, up.bias, down.weight, down.bias},
                  attributes)[0];
}

}  // namespace treadle
