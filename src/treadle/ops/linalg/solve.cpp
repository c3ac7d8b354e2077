#include "treadle/ops/linalg/solve.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/math.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/gradient.h"
#include "treadle/ops/index/gather.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/linalg/matrices.h"
#include "treadle/ops/reduce/aggregate.h"
#include "treadle/ops/shape/arrange.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/shape/diagonal.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer_lu(const Node& node) {
  const Tensor a = square_input(node);
  const TensorSpec factor{a.shape(), DType::f64};
  return {batch_of(a, {a.size(-1)}, DType::i32), factor, factor, batch_of(a, {}, DType::i32)};
}

std::vector<TensorSpec> infer_cholesky(const Node& node) { return {{square_input(node).shape(), DType::f64}}; }

std::vector<TensorSpec> infer_solve(const Node& node) {
  const Tensor b = input(node, 1, "b").is(DType::f64).has_rows_of(square_input(node)).is_contiguous();
  return {{b.shape(), DType::f64}};
}

/// x between the inverses of the transposes of a lower and an upper triangle.
Tensor between_inverses(const Tensor& lower, const Tensor& x, const Tensor& upper) {
  const Tensor left = solve_triangular(transposed(lower), x, Triangle::upper);
  return transposed(solve_triangular(upper, transposed(left), Triangle::upper));
}

std::vector<Tensor> lu_gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor& lower = node.outputs[1];
  const Tensor& upper = node.outputs[2];
  const Tensor middle =
      lower_triangle(matmul(transposed(lower), dy[1]), -1) + upper_triangle(matmul(dy[2], transposed(upper)));
  const Tensor permuted = between_inverses(lower, middle, upper);
  return {scatter(permuted, node.outputs[0].unsqueeze(-1), permuted, -2)};
}

std::vector<Tensor> cholesky_gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor& lower = node.outputs[0];
  const Tensor product = matmul(transposed(lower), dy[0]);
  const Tensor middle = (lower_triangle(product) + lower_triangle(product, -1)) / 2;
  return {onto_lower_triangle(between_inverses(lower, middle, transposed(lower)))};
}

std::vector<Tensor> solve_gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor db = solve(transposed(node.inputs[0]), dy[0]);
  return {if_needed(node.inputs[0], [&] { return -matmul(db, transposed(node.outputs[0])); }), db};
}

std::vector<Tensor> triangular_gradient(const Node& node, const std::vector<Tensor>& dy) {
  const bool lower = node.get<Triangle>() == Triangle::lower;
  const Tensor db = solve_triangular(transposed(node.inputs[0]), dy[0], lower ? Triangle::upper : Triangle::lower);
  const auto for_a = [&] {
    return (lower ? lower_triangle : upper_triangle)(-matmul(db, transposed(node.outputs[0])), 0);
  };
  return {if_needed(node.inputs[0], for_a), db};
}

const Op& lu_op = register_op({.name = "lu", .infer = infer_lu, .gradient = lu_gradient});
const Op& cholesky_op = register_op({.name = "cholesky", .infer = infer_cholesky, .gradient = cholesky_gradient});
const Op& solve_op = register_op({.name = "solve", .infer = infer_solve, .gradient = solve_gradient});
const Op& triangular_op =
    register_op({.name = "solve_triangular", .infer = infer_solve, .gradient = triangular_gradient});

Tensor solve_by(const Op& op, const Tensor& a, const Tensor& b, const std::any& attributes) {
  Argument(op.name, "a", a).is_defined().has_rank_at_least(2);
  Argument(op.name, "b", b).is_defined().has_rank_at_least(1);
  const Tensor sides = b.rank() == 1 ? b.unsqueeze(1) : b;
  if (sides.size(-2) != a.size(-2)) {
    fail(ErrorKind::invalid_argument, "{}: a is {} but b is {}; they must have as many rows.", op.name,
         to_string(a.shape()), to_string(b.shape()));
  }
  const Shape batch = broadcast_shape({.op = &op}, batch_of(a, {}).shape, batch_of(sides, {}).shape);
  const auto batched = [&](const Tensor& x) {
    Shape shape = batch;
    shape.insert(shape.end(), {x.size(-2), x.size(-1)});
    return x.broadcast_to(shape);
  };
  const Tensor x = decompose(op, {batched(a), batched(sides)}, attributes)[0];
  return b.rank() == 1 ? squeeze(x, -1) : x;
}

/// The diagonal of the upper factor and the sign of the permutation, in f64.
std::pair<Tensor, Tensor> pivots_of(std::string_view name, const Tensor& a) {
  const std::vector<Tensor> factors = dispatch(lu_op, {in_doubles(name, a)});
  return {diagonal(factors[2]), cast(factors[3], DType::f64)};
}

}  // namespace

LuFactors lu(const Tensor& a) {
  const std::vector<Tensor> factors = decompose(lu_op, {a});
  return {.rows = factors[0], .lower = factors[1], .upper = factors[2]};
}

Tensor cholesky(const Tensor& a) { return decompose(cholesky_op, {a})[0]; }

Tensor solve(const Tensor& a, const Tensor& b) { return solve_by(solve_op, a, b, {}); }

Tensor solve_triangular(const Tensor& a, const Tensor& b, Triangle triangle) {
  return solve_by(triangular_op, a, b, triangle);
}

Tensor cholesky_solve(const Tensor& lower, const Tensor& b) {
  if (b.rank() == 1) return squeeze(cholesky_solve(lower, b.unsqueeze(1)), -1);
  return solve_triangular(transposed(lower), solve_triangular(lower, b, Triangle::lower), Triangle::upper);
}

Tensor inverse(const Tensor& a) {
  Argument("inverse", "a", a).is_defined().has_rank_at_least(2);
  return solve(a, eye(a.size(-2), a.size(-2), DType::boolean, a.backend()));
}

Tensor determinant(const Tensor& a) {
  const auto [pivots, parity] = pivots_of("determinant", a);
  // The plain product is the more exact, but may leave the range of a double on its way.
  const Tensor plain = prod(pivots, over({-1}));
  const Tensor by_logs = prod(sign(pivots), over({-1})) * exp(sum(log(abs(pivots)), over({-1})));
  const Tensor in_range = logical_and(is_finite(plain), not_equal(plain, 0));
  return converted(where(in_range, plain, by_logs) * parity, fractional(a.dtype()));
}

LogDeterminant log_determinant(const Tensor& a) {
  const auto [pivots, parity] = pivots_of("log_determinant", a);
  const DType dtype = fractional(a.dtype());
  return {.sign = converted(prod(sign(pivots.detach()), over({-1})) * parity, dtype),
          .log_magnitude = converted(sum(log(abs(pivots)), over({-1})), dtype)};
}

}  // namespace treadle
