#include "treadle/ops/linalg/distances.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/math.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/reduce/aggregate.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor a = input(node, 0, "a").is({DType::f32, DType::f64}).has_rank(2).is_contiguous();
  const Tensor b = input(node, 1, "b").is(a.dtype()).has_rank(2).is_contiguous();
  input(node, 1, "b").has_shape({b.size(0), a.size(1)});
  return {{{a.size(0), b.size(0)}, a.dtype()}};
}

std::vector<Tensor> expand(const Node& node) {
  const Tensor& a = node.inputs[0];
  const Tensor& b = node.inputs[1];
  const auto metric = node.get<DistanceMetric>();
  if (metric == DistanceMetric::cosine) {
    return {clip(1 - matmul(a / euclidean_norm(a, 1), (b / euclidean_norm(b, 1)).transpose(0, 1)), 0, 2)};
  }
  const Tensor gaps = a.unsqueeze(1) - b;
  if (metric == DistanceMetric::euclidean) return {euclidean_norm(gaps, over({2}))};
  if (metric == DistanceMetric::chebyshev && a.size(1) > 0) return {max(abs(gaps), over({2}))};
  return {sum(metric == DistanceMetric::manhattan ? abs(gaps) : square(gaps), over({2}))};
}

const Op& distances_op = register_op({.name = "pairwise_distances", .infer = infer, .expand = expand});

}  // namespace

Tensor pairwise_distances(const Tensor& a, const Tensor& b, DistanceMetric metric) {
  const DType dtype = fractional(promote(a.dtype(), b.dtype()));
  const auto dense = [&](const Tensor& x) { return x.defined() ? cast(x, computed_in(dtype)) : x; };
  return converted(dispatch(distances_op, {dense(a), dense(b)}, metric)[0], dtype);
}

}  // namespace treadle
