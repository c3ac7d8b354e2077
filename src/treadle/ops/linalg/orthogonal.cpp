#include "treadle/ops/linalg/orthogonal.h"

#include <algorithm>
#include <limits>

#include "treadle/base/format.h"
#include "treadle/core/autograd.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/math.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/linalg/matrices.h"
#include "treadle/ops/linalg/solve.h"
#include "treadle/ops/reduce/aggregate.h"
#include "treadle/ops/shape/arrange.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/shape/diagonal.h"

namespace treadle {
namespace {

int64_t shorter_side(const Tensor& a) { return std::min(a.size(-2), a.size(-1)); }

std::vector<TensorSpec> infer_qr(const Node& node) {
  const Tensor a = matrix_input(node);
  const int64_t k = node.get<Basis>() == Basis::complete ? a.size(-2) : shorter_side(a);
  if (node.get<Basis>() == Basis::none) return {batch_of(a, {k, a.size(-1)})};
  return {batch_of(a, {k, a.size(-1)}), batch_of(a, {a.size(-2), k})};
}

std::vector<TensorSpec> infer_svd(const Node& node) {
  const Tensor a = matrix_input(node);
  const int64_t k = shorter_side(a);
  if (node.get<Basis>() == Basis::none) return {batch_of(a, {k})};
  const bool complete = node.get<Basis>() == Basis::complete;
  return {batch_of(a, {k}), batch_of(a, {a.size(-2), complete ? a.size(-2) : k}),
          batch_of(a, {complete ? a.size(-1) : k, a.size(-1)})};
}

std::vector<TensorSpec> infer_pseudo_inverse(const Node& node) {
  const Tensor a = matrix_input(node);
  return {batch_of(a, {a.size(-1), a.size(-2)})};
}

void require_reduced(const Node& node) {
  if (node.get<Basis>() == Basis::reduced) return;
  fail(ErrorKind::unsupported, "{}: a complete basis is not unique, so it has no gradient. Use Basis::reduced.",
       node.op->name);
}

std::vector<Tensor> qr_gradient(const Node& node, const std::vector<Tensor>& dy) {
  require_reduced(node);
  const Tensor& a = node.inputs[0];
  const Tensor& q = node.outputs[1];
  // The first k columns decide q. Any others are only turned by it.
  const int64_t k = shorter_side(a);
  const Tensor r = node.outputs[0].slice(-1, 0, k);
  const Tensor rest = dy[0].slice(-1, k, a.size(-1));
  const Tensor dq = dy[1] + matmul(a.slice(-1, k, a.size(-1)), transposed(rest));
  const Tensor middle = matmul(r, transposed(dy[0].slice(-1, 0, k))) - matmul(transposed(dq), q);
  const Tensor mirrored = lower_triangle(middle) + transposed(lower_triangle(middle, -1));
  const Tensor first = transposed(solve_triangular(r, transposed(dq + matmul(q, mirrored)), Triangle::upper));
  return {concatenate({first, matmul(q, rest)}, -1)};
}

std::vector<Tensor> svd_gradient(const Node& node, const std::vector<Tensor>& dy) {
  require_reduced(node);
  const Tensor across = node.outputs[0].unsqueeze(-2);
  const Tensor down = node.outputs[0].unsqueeze(-1);
  const Tensor& u = node.outputs[1];
  const Tensor& vt = node.outputs[2];
  const Tensor left = matmul(transposed(u), dy[1]);
  const Tensor right = matmul(vt, transposed(dy[2]));
  const Tensor turns = (left - transposed(left)) * across + down * (right - transposed(right));
  Tensor half = matmul(u, divide_unless_zero(turns, square(across) - square(down)) + diagonal_matrix(dy[0]));
  // On the longer side, vectors can also turn out of their span.
  if (u.size(-2) > u.size(-1)) half = half + divide_unless_zero(dy[1] - matmul(u, left), across);
  if (vt.size(-1) == vt.size(-2)) return {matmul(half, vt)};
  return {matmul(half, vt) + matmul(u, divide_unless_zero(dy[2] - matmul(transposed(right), vt), down))};
}

/// Which of the singular values [..., k] count.
Tensor counted(const Tensor& values, double cutoff) {
  return greater(values, values.slice(-1, 0, std::min<int64_t>(values.size(-1), 1)) * cutoff);
}

Tensor rank_of(const Tensor& values, double cutoff) {
  return sum(cast(counted(values, cutoff), DType::i32), over({-1}));
}

/// v, over the singular values that count.
Tensor scaled_basis(const SingularFactors& factors, double cutoff) {
  return transposed(factors.vt) * where(counted(factors.values, cutoff), 1 / factors.values, 0).unsqueeze(-2);
}

std::vector<Tensor> expand_pseudo_inverse(const Node& node) {
  const SingularFactors factors = svd(node.inputs[0]);
  return {matmul(scaled_basis(factors, node.get<double>()), transposed(factors.u))};
}

// Unlike the gradient through the singular vectors, it exists where singular values coincide. It holds the rank fixed.
std::vector<Tensor> pseudo_inverse_gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor& a = node.inputs[0];
  const Tensor& p = node.outputs[0];
  const Tensor both = matmul(p, transposed(dy[0]));
  return {matmul(transposed(p), both - matmul(both, matmul(p, a)) - transposed(both)) +
          matmul(transposed(dy[0]) - matmul(a, both), matmul(p, transposed(p)))};
}

const Op& qr_op = register_op({.name = "qr", .infer = infer_qr, .gradient = qr_gradient});
const Op& svd_op = register_op({.name = "svd", .infer = infer_svd, .gradient = svd_gradient});
const Op& pseudo_inverse_op = register_op({.name = "pseudo_inverse",
                                           .infer = infer_pseudo_inverse,
                                           .expand = expand_pseudo_inverse,
                                           .gradient = pseudo_inverse_gradient});

/// The outputs, with undefined ones for a basis that was not asked for. A gradient needs that all the same.
std::vector<Tensor> factorize(const Op& op, const Tensor& a, Basis basis) {
  const bool square = a.rank() >= 2 && a.size(-2) == a.size(-1);
  const bool reduced = basis == Basis::none ? is_taped({a}) : square;
  std::vector<Tensor> outputs = decompose(op, {a}, reduced ? Basis::reduced : basis);
  if (basis == Basis::none) outputs.resize(1);
  outputs.resize(3);
  return outputs;
}

double cutoff_for(std::string_view name, const Tensor& a, std::optional<double> cutoff) {
  Argument(name, "a", a).is_defined().has_rank_at_least(2);
  if (cutoff && !(*cutoff >= 0)) {
    fail(ErrorKind::invalid_argument, "{}: the cutoff is {} but must not be negative.", name, *cutoff);
  }
  const double epsilon =
      is_float(a.dtype()) ? std::numeric_limits<float>::epsilon() : std::numeric_limits<double>::epsilon();
  return cutoff.value_or(epsilon * static_cast<double>(std::max(a.size(-2), a.size(-1))));
}

/// An r of the tall matrix [a, b]. Blocks of rows that fit the cache are reduced side by side, and then their r's.
Tensor joint_triangle(const Tensor& a, const Tensor& b) {
  Tensor x = concatenate({a, b}, 1);
  const int64_t columns = x.size(1);
  const int64_t block = std::max<int64_t>(8 * columns, 512);
  while (x.size(0) >= 2 * block) {
    const int64_t blocks = x.size(0) / block;
    const Tensor triangles = qr(x.slice(0, 0, blocks * block).reshape({blocks, block, columns}), Basis::none).r;
    x = concatenate({triangles.reshape({blocks * columns, columns}), x.slice(0, blocks * block, x.size(0))}, 0);
  }
  return qr(x, Basis::none).r;
}

/// The solution and the singular values.
std::pair<Tensor, Tensor> shortest_solution(const Tensor& a, const Tensor& b, double cutoff) {
  if (is_taped({a, b})) return {matmul(pseudo_inverse(a, cutoff), b), singular_values(a)};
  const int64_t columns = a.size(1);
  if (a.size(0) > 2 * (columns + b.size(1))) {
    const Tensor r = joint_triangle(a, b).slice(0, 0, columns);
    return shortest_solution(r.slice(1, 0, columns), r.slice(1, columns, r.size(1)), cutoff);
  }
  const SingularFactors factors = svd(a);
  return {matmul(scaled_basis(factors, cutoff), matmul(transposed(factors.u), b)), factors.values};
}

}  // namespace

QrFactors qr(const Tensor& a, Basis basis) {
  const std::vector<Tensor> outputs = factorize(qr_op, a, basis);
  return {.q = outputs[1], .r = outputs[0]};
}

SingularFactors svd(const Tensor& a, Basis basis) {
  const std::vector<Tensor> outputs = factorize(svd_op, a, basis);
  return {.u = outputs[1], .values = outputs[0], .vt = outputs[2]};
}

Tensor matrix_rank(const Tensor& a, std::optional<double> cutoff) {
  const double least = cutoff_for("matrix_rank", a, cutoff);
  return rank_of(singular_values(in_doubles("matrix_rank", a.detach())), least);
}

Tensor pseudo_inverse(const Tensor& a, std::optional<double> cutoff) {
  return decompose(pseudo_inverse_op, {a}, cutoff_for("pseudo_inverse", a, cutoff))[0];
}

LeastSquaresFit least_squares(const Tensor& a, const Tensor& b, std::optional<double> cutoff) {
  constexpr std::string_view name = "least_squares";
  const double least = cutoff_for(name, a, cutoff);
  if (a.rank() != 2 || b.rank() < 1 || b.rank() > 2 || b.size(0) != a.size(0)) {
    fail(ErrorKind::invalid_argument,
         "{}: a is {} and b is {}, but they must be [rows, columns] and [rows] or [rows, sides].", name, to_string(a),
         to_string(b));
  }
  const Tensor matrix = in_doubles(name, a);
  const Tensor sides = in_doubles(name, b.rank() == 1 ? b.unsqueeze(1) : b);
  const auto [solution, values] = shortest_solution(matrix, sides, least);
  const Tensor residuals = sum(square(matmul(matrix, solution) - sides), over({0}));
  const DType dtype = fractional(promote(a.dtype(), b.dtype()));
  const auto shaped = [&](const Tensor& x) { return converted(b.rank() == 1 ? squeeze(x, -1) : x, dtype); };
  return {.solution = shaped(solution),
          .residuals = shaped(residuals),
          .rank = rank_of(values, least),
          .singular_values = converted(values, dtype)};
}

}  // namespace treadle
