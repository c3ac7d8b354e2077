#include "treadle/ops/linalg/eigenvalues.h"

#include "treadle/core/autograd.h"
#include "treadle/ops/elementwise/complex.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/linalg/matrices.h"
#include "treadle/ops/linalg/solve.h"
#include "treadle/ops/shape/arrange.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/shape/diagonal.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer_symmetric(const Node& node) {
  const Tensor a = square_input(node);
  std::vector outputs{batch_of(a, {a.size(-1)})};
  if (node.get<bool>()) outputs.push_back({a.shape(), DType::f64});
  return outputs;
}

std::vector<TensorSpec> infer_general(const Node& node) {
  std::vector<TensorSpec> outputs = infer_symmetric(node);
  for (TensorSpec& output : outputs) output.shape.push_back(2);
  return outputs;
}

/// The gradient in the basis of the eigenvectors: that of the values on the diagonal, and elsewhere how far the vectors
/// turn, over the gaps between the values.
Tensor in_eigenbasis(const Tensor& values, const Tensor& value_gradient, const Tensor& turns) {
  const Tensor on_diagonal = eye(values.size(-1), values.size(-1), DType::boolean, values.backend());
  return where(on_diagonal, value_gradient.unsqueeze(-1),
               divide_unless_zero(turns, values.unsqueeze(-2) - values.unsqueeze(-1)));
}

std::vector<Tensor> symmetric_gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor& vectors = node.outputs[1];
  const Tensor middle = in_eigenbasis(node.outputs[0], dy[0], matmul(transposed(vectors), dy[1]));
  return {onto_lower_triangle(matmul(matmul(vectors, middle), transposed(vectors)))};
}

std::vector<Tensor> general_gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor vectors = from_pairs(node.outputs[1]);
  const Tensor adjoint = conjugate(transposed(vectors));
  const Tensor along = matmul(adjoint, from_pairs(dy[1]));
  const Tensor turns = along - matmul(adjoint, vectors) * real(diagonal(along)).unsqueeze(-2);  // lengths stay 1
  const Tensor sides = matmul(in_eigenbasis(conjugate(from_pairs(node.outputs[0])), from_pairs(dy[0]), turns), adjoint);
  // The real part of solve(adjoint, sides), from a real system of twice the size.
  const Tensor x = real(adjoint);
  const Tensor y = imaginary(adjoint);
  const Tensor doubled = concatenate({concatenate({x, -y}, -1), concatenate({y, x}, -1)}, -2);
  return {solve(doubled, concatenate({real(sides), imaginary(sides)}, -2)).slice(-2, 0, x.size(-1))};
}

const Op& symmetric_op =
    register_op({.name = "symmetric_eigen", .infer = infer_symmetric, .gradient = symmetric_gradient});
const Op& general_op = register_op({.name = "eigen", .infer = infer_general, .gradient = general_gradient});

}  // namespace

Eigenpairs symmetric_eigen(const Tensor& a) {
  const std::vector<Tensor> outputs = decompose(symmetric_op, {a}, true);
  return {.values = outputs[0], .vectors = outputs[1]};
}

// A gradient needs the vectors.
Tensor symmetric_eigenvalues(const Tensor& a) { return decompose(symmetric_op, {a}, is_taped({a}))[0]; }

Eigenpairs eigen(const Tensor& a) {
  const std::vector<Tensor> outputs = decompose(general_op, {is_float(a.dtype()) ? widened(a) : a}, true);
  return {.values = from_pairs(outputs[0]), .vectors = from_pairs(outputs[1])};
}

Tensor eigenvalues(const Tensor& a) {
  return from_pairs(decompose(general_op, {is_float(a.dtype()) ? widened(a) : a}, is_taped({a}))[0]);
}

}  // namespace treadle
