#include "treadle/ops/reduce/norm_gradient.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/retry_contiguous.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is(DType::f32).has_rank_at_least(1);
  const Tensor weight = input(node, 1, "weight").is(DType::f32).has_shape({x.size(-1)});
  input(node, 2, "gradient").is(DType::f32).has_shape(x.shape());
  if (!node.get<NormGradientAttributes>().parameters) return {{x.shape()}};
  return {{x.shape()}, {weight.shape()}, {weight.shape()}};
}

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const auto& [norm, parameters] = node.get<NormGradientAttributes>();
  const Tensor& gradient = node.inputs[2];
  const int64_t width = gradient.size(-1);
  const auto average = [width](const Tensor& x) { return sum(x) / static_cast<double>(width); };
  const auto centered = [&, centers = norm.centered](const Tensor& x) { return centers ? x - average(x) : x; };
  const Tensor x = centered(node.inputs[0]);
  const Tensor deviation = sqrt(average(x * x) + norm.epsilon);
  const Tensor normalized = x / deviation;
  const Tensor weighted = gradient * node.inputs[1];
  const Tensor of_x = (centered(weighted) - normalized * average(weighted * normalized)) / deviation;
  if (!parameters) return {of_x};
  const Shape rows = {width == 0 ? 0 : gradient.count() / width, width};
  const auto over_rows = [&](const Tensor& terms) { return sum(terms.reshape(rows), 0).reshape({width}); };
  return {of_x, over_rows(gradient * normalized), over_rows(gradient)};
}

const Op& norm_gradient_op = register_op({.name = "norm_gradient", .infer = infer, .expand = expand});

}  // namespace

std::vector<Tensor> norm_gradient(const Tensor& x, const Tensor& weight, const Tensor& gradient,
                                  const NormGradientAttributes& attributes) {
  return dispatch(norm_gradient_op, {x, weight, gradient}, attributes);
}

}  // namespace treadle
