#include "treadle/ops/architecture/gated_delta.h"

#include <cmath>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/ops/architecture/head_scan.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/activation.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/reduce/norm.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/retry_contiguous.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const auto [x, states, slots] = check_recurrence(node, 4);
  const auto& attributes = node.get<GatedDeltaAttributes>();
  const int64_t heads = states.size(1);
  if (attributes.key_heads < 1 || heads % attributes.key_heads != 0) {
    fail(ErrorKind::invalid_argument, "gated_delta: {} key heads do not divide the {} heads of states.",
         attributes.key_heads, heads);
  }
  if (!(attributes.epsilon >= 0)) {
    fail(ErrorKind::invalid_argument, "gated_delta: epsilon is {} but must be 0 or more.", attributes.epsilon);
  }
  const Shape result = {x.size(0), heads * states.size(3)};
  input(node, 0, "x").has_shape({x.size(0), 2 * attributes.key_heads * states.size(2) + result[1]});
  input(node, 5, "steps").is(DType::f32).has_shape({x.size(0), heads});
  input(node, 6, "step_bias").is(DType::f32).has_shape({heads});
  input(node, 7, "log_rates").is(DType::f32).has_shape({heads});
  input(node, 8, "strengths").is(DType::f32).has_shape({x.size(0), heads});
  input(node, 9, "gate").is(DType::f32).has_shape(result);
  input(node, 10, "norm_weight").is(DType::f32).has_shape({states.size(3)});
  return {{result}};
}

/// From [tokens, key_heads * width] to [tokens, key_heads, width].
Tensor unit_vectors(const Tensor& part, int64_t key_heads) {
  const Tensor vectors = contiguous(part).reshape({part.size(0), key_heads, -1});
  return vectors / sqrt(sum(vectors * vectors) + unit_epsilon);
}

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const Recurrence recurrence = Recurrence::of(node);
  const GatedDelta delta = GatedDelta::of(node);
  const Tensor& x = recurrence.x;
  const int64_t tokens = x.size(0);
  if (tokens == 0) return {copy(delta.gate)};
  const int64_t heads = recurrence.states.size(1);
  const int64_t key_width = recurrence.states.size(2);
  const int64_t key_heads = delta.attributes.key_heads;
  const int64_t part = key_heads * key_width;
  const Tensor read =
      head_scan({.queries = unit_vectors(x.slice(1, 0, part), key_heads) / std::sqrt(static_cast<double>(key_width)),
                 .keys = unit_vectors(x.slice(1, part, 2 * part), key_heads),
                 .values = contiguous(x.slice(1, 2 * part, x.size(1))).reshape({tokens, heads, -1}),
                 .decays = exp(-exp(delta.log_rates) * softplus(delta.steps + delta.step_bias)),
                 .strengths = activate(delta.strengths, Activation::sigmoid),
                 .attributes = {.delta = true, .tiled = delta.attributes.tiled}},
                recurrence.states, recurrence.slots);
  const Tensor normalized = rms_norm(read, delta.norm_weight, delta.attributes.epsilon);
  return {activate(delta.gate, Activation::silu, normalized.reshape(delta.gate.shape()))};
}

Cost cost(const Node& node) {
  const Tensor& states = node.inputs[1];
  const int64_t updates = node.inputs[0].size(0) * (states.count() / states.size(0));
  return {.bytes = recurrence_bytes(node), .operations = 7.0 * static_cast<double>(updates)};
}

const Op& gated_delta_op =
    register_op({.name = "gated_delta", .infer = infer, .expand = expand, .cost = cost, .writes = {1}});

}  // namespace

GatedDelta GatedDelta::of(const Node& node) {
  const std::vector<Tensor>& in = node.inputs;
  return {.steps = in[5],
          .step_bias = in[6],
          .log_rates = in[7],
          .strengths = in[8],
          .gate = in[9],
          .norm_weight = in[10],
          .attributes = node.get<GatedDeltaAttributes>()};
}

Tensor gated_delta(const Tensor& x, const GatedDelta& delta, const Tensor& states, const StateSlots& slots) {
  return dispatch(gated_delta_op,
                  {x, states, slots.starts, slots.sources, slots.destinations, delta.steps, delta.step_bias,
                   delta.log_rates, delta.strengths, delta.gate, delta.norm_weight},
                  delta.attributes)[0];
}

Node gated_delta_node(std::vector<Tensor> inputs, const GatedDeltaAttributes& attributes) {
  return make_node(gated_delta_op, std::move(inputs), attributes);
}

}  // namespace treadle
