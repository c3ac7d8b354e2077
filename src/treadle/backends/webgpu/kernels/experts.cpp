// The ops "route", "grouped_linear" and "expert_mlp".
#include "treadle/backends/webgpu/kernels/product.h"

namespace treadle::webgpu {

bool route_kernel(const Node& node, Kernel& kernel) {
  constexpr int64_t most_experts = 1024;
  const Tensor& logits = node.inputs[0];
  const auto& routing = node.get<RoutingAttributes>();
  if (!is_plain(node) || logits.size(1) > most_experts) return false;
  kernel.add(Dispatch("route", 128)
                 .constant("MOST_EXPERTS", most_experts)
                 .tensor("logits", kernel.dense(logits))
                 .tensor("bias", kernel.dense(node.inputs[1]))
                 .tensor("choices", node.outputs[0])
                 .tensor("weights", node.outputs[1])
                 .number("experts", logits.size(1))
                 .number("chosen", routing.chosen)
                 .number("softmax", routing.scoring == Scoring::softmax)
                 .number("group_count", routing.groups)
                 .number("chosen_groups", routing.chosen_groups)
                 .number("group_terms", routing.group_terms)
                 .number("normalizes", routing.normalize)
                 .real("epsilon", routing.epsilon)
                 .real("scale", routing.scale)
                 .groups(logits.size(0)));
  return true;
}

bool grouped_linear_kernel(const Node& node, Kernel& kernel) {
  const Projection parts = {.x = node.inputs[0], .matrices = {{node.inputs[2], node.inputs[3]}}};
  if (!can_multiply(parts)) return false;
  const Tensor choices = kernel.dense(node.inputs[1]);
  const auto layers = node.get<int64_t>();
  add_product(kernel, {parts, node.outputs, choices, layers, 1, add_ordering(kernel, choices, layers)});
  return true;
}

bool expert_mlp_kernel(const Node& node, Kernel& kernel) {
  const auto [x, routes, residual, layers] = ExpertMlp::of(node);
  const auto& [gate, up, down, attributes] = layers;
  const Tensor& y = node.outputs[0];
  const int64_t rows = routes.experts.count();
  const int64_t chosen = routes.experts.size(1);
  const Tensor hidden = kernel.add_workspace({{rows, down.weight.size(1)}});
  const Projection first = {
      .x = x, .matrices = {{gate.weight, gate.bias}, {up.weight, up.bias}}, .activation = attributes.activation};
  const Projection second = {.x = hidden, .matrices = {{down.weight, down.bias}}};
  if (!can_multiply(first) || !can_multiply(second)) return false;

  const Tensor each = kernel.add_workspace({{rows, y.size(1)}});
  const Tensor choices = kernel.dense(routes.experts).reshape({rows});
  const Tensor order = add_ordering(kernel, choices, attributes.count);
  add_product(kernel, {first, {hidden}, choices, attributes.count, chosen, order, attributes.clamp});
  add_product(kernel, {second, {each}, choices, attributes.count, 1, order});
  kernel.add(Dispatch("mix_experts")
                 .tensor("x", each)
                 .tensor("weights", kernel.dense(routes.weights))
                 .tensor("residual", kernel.dense(residual))
                 .tensor("y", y)
                 .number("chosen", chosen)
                 .number("width", y.size(1))
                 .number("count", y.count())
                 .threads(y.count()));
  return true;
}

}  // namespace treadle::webgpu
