#include "treadle/ops/architecture/mixture.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/linalg/linear.h"
#include "treadle/ops/reduce/norm.h"

namespace treadle {
namespace {

// The inputs are those of "expert_mlp", but with the router's weight and bias in place of the routes; then the norm's
// weight and the choice bias.
constexpr size_t norm_input = 10;

struct MixtureAttributes {
  float epsilon;
  RoutingAttributes routing;
  ExpertAttributes experts;
};

std::vector<TensorSpec> infer(const Node& node) {
  const auto& attributes = node.get<MixtureAttributes>();
  const Tensor x = input(node, 0, "x").is(DType::f32).has_rank(2);
  input(node, 1, "router").has_shape({attributes.experts.count, x.size(1)});
  infer_linear(node, 1);
  optional_input(node, norm_input, "norm_weight").is(DType::f32).has_shape({x.size(1)});
  check_routing(node, norm_input + 1, attributes.experts.count, attributes.routing);
  return {infer_experts(node, attributes.experts.count)};
}

std::vector<Tensor> expand(const Node& node) {
  const Mixture parts = Mixture::of(node);
  const Tensor h = parts.norm_weight.defined() ? rms_norm(parts.x, parts.norm_weight, parts.epsilon) : parts.x;
  const Routes routes = route(linear(h, parts.router.weight, parts.router.bias), parts.choice_bias, parts.routing);
  return {expert_mlp({.x = h, .routes = routes, .residual = parts.residual, .layers = parts.layers})};
}

Cost cost(const Node& node) {
  const Mixture parts = Mixture::of(node);
  Cost cost = cost_of_experts(node, parts.layers, parts.routing.chosen);
  cost.operations += 2.0 * static_cast<double>(parts.x.size(0) * parts.router.weight.count());
  return cost;
}

const Op& mixture_op = register_op({.name = "mixture", .infer = infer, .expand = expand, .cost = cost});

}  // namespace

Mixture Mixture::of(const Node& node) {
  const std::vector<Tensor>& in = node.inputs;
  const auto& attributes = node.get<MixtureAttributes>();
  return {.x = in[0],
          .norm_weight = in[norm_input],
          .epsilon = attributes.epsilon,
          .router = {in[1], in[2]},
          .choice_bias = in[norm_input + 1],
          .routing = attributes.routing,
          .residual = in[3],
          .layers = {{in[4], in[5]}, {in[6], in[7]}, {in[8], in[9]}, attributes.experts}};
}

Node Mixture::node() const {
  const auto& [gate, up, down, experts] = layers;
  return make_node(mixture_op,
                   {x, router.weight, router.bias, residual, gate.weight, gate.bias, up.weight, up.bias, down.weight,
                    down.bias, norm_weight, choice_bias},
                   MixtureAttributes{epsilon, routing, experts});
}

}  // namespace treadle
