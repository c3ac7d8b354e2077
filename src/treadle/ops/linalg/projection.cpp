#include "treadle/ops/linalg/projection.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/linalg/linear.h"

namespace treadle {
namespace {

// The inputs are (x, norm_weight, norm_bias, residual), and then a weight and a bias for each matrix.
constexpr size_t first_matrix = 4;

struct ProjectionAttributes {
  std::optional<NormAttributes> norm;
  std::optional<Activation> activation;
};

std::vector<Tensor> inputs_of(const Projection& projection) {
  std::vector<Tensor> inputs = {projection.x, projection.norm_weight, projection.norm_bias, projection.residual};
  for (const auto& [weight, bias] : projection.matrices) inputs.insert(inputs.end(), {weight, bias});
  return inputs;
}

void check_norm(const Node& node) {
  const Shape width = {node.inputs[0].size(1)};
  if (node.get<ProjectionAttributes>().norm) {
    input(node, 1, "norm_weight").is(DType::f32).has_shape(width);
    optional_input(node, 2, "norm_bias").is(DType::f32).has_shape(width);
  } else if (node.inputs[1].defined() || node.inputs[2].defined()) {
    fail(ErrorKind::invalid_argument, "projection: it has a norm's weight or bias but no norm.");
  }
}

std::vector<TensorSpec> infer(const Node& node) {
  std::vector<TensorSpec> outputs;
  for (size_t i = first_matrix; i < node.inputs.size(); i += 2) outputs.push_back(infer_linear(node, i));
  if (outputs.empty()) fail(ErrorKind::invalid_argument, "projection: it needs at least one matrix.");
  check_norm(node);
  if (node.get<ProjectionAttributes>().activation) {
    if (outputs.size() > 2 || outputs.front().shape != outputs.back().shape) {
      fail(ErrorKind::invalid_argument, "projection: an activation needs one matrix, or two of one shape.");
    }
    outputs.resize(1);
  }
  if (node.inputs[3].defined() && outputs.size() > 1) {
    fail(ErrorKind::invalid_argument, "projection: a residual needs a single result, but there are {}.",
         outputs.size());
  }
  optional_input(node, 3, "residual").is(DType::f32).has_shape(outputs[0].shape);
  return outputs;
}

std::vector<Tensor> expand(const Node& node) {
  const Projection parts = Projection::of(node);
  const Tensor h = parts.norm ? normalize(parts.x, parts.norm_weight, parts.norm_bias, *parts.norm) : parts.x;
  std::vector<Tensor> y;
  for (const auto& [weight, bias] : parts.matrices) y.push_back(linear(h, weight, bias));
  if (parts.activation) y = {activate(y[0], *parts.activation, y.size() > 1 ? y[1] : Tensor())};
  if (parts.residual.defined()) y[0] = y[0] + parts.residual;
  return y;
}

Cost cost(const Node& node) {
  int64_t weights = 0;
  for (size_t i = first_matrix; i < node.inputs.size(); i += 2) weights += node.inputs[i].count();
  return {.bytes = operand_bytes(node), .operations = 2.0 * static_cast<double>(node.inputs[0].size(0) * weights)};
}

const Op& projection_op = register_op({.name = "projection", .infer = infer, .expand = expand, .cost = cost});

}  // namespace

Projection Projection::of(const Node& node) {
  const std::vector<Tensor>& inputs = node.inputs;
  if (node.op->name == "linear") return {.x = inputs[0], .matrices = {{inputs[1], inputs[2]}}};
  if (node.op != &projection_op) {
    fail(ErrorKind::invalid_argument, "projection: a node of the op {} is no projection.", node.op->name);
  }
  const auto& attributes = node.get<ProjectionAttributes>();
  Projection projection{.x = inputs[0],
                        .norm = attributes.norm,
                        .norm_weight = inputs[1],
                        .norm_bias = inputs[2],
                        .activation = attributes.activation,
                        .residual = inputs[3]};
  for (size_t i = first_matrix; i < inputs.size(); i += 2) projection.matrices.push_back({inputs[i], inputs[i + 1]});
  return projection;
}

Node Projection::node() const {
  return make_node(projection_op, inputs_of(*this), ProjectionAttributes{norm, activation});
}

std::vector<Tensor> project(const Projection& projection) {
  return dispatch(projection_op, inputs_of(projection), ProjectionAttributes{projection.norm, projection.activation});
}

}  // namespace treadle
