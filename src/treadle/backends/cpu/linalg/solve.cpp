#include "treadle/ops/linalg/solve.h"

#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <limits>

#include "treadle/backends/cpu/linalg/matrices.h"

namespace treadle::cpu {
namespace {

using Eigen::MatrixXd;
using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

MatrixXd read(const MatrixItem& item, size_t which) {
  return Eigen::Map<const RowMajor>(item.input(which), item.rows, item.node.inputs[which].size(-1));
}

void write(const MatrixItem& item, size_t which, const MatrixXd& values) {
  Eigen::Map<RowMajor>(item.output(which), values.rows(), values.cols()) = values;
}

void factor(const MatrixItem& item) {
  *item.output<int32_t>(3) = 1;
  if (item.rows == 0) return;
  const Eigen::PartialPivLU<MatrixXd> lu(read(item, 0));
  for (int32_t i = 0; i < item.rows; ++i) item.output<int32_t>(0)[lu.permutationP().indices()[i]] = i;
  write(item, 1, lu.matrixLU().triangularView<Eigen::UnitLower>());
  write(item, 2, lu.matrixLU().triangularView<Eigen::Upper>());
  *item.output<int32_t>(3) = static_cast<int32_t>(lu.permutationP().determinant());
}

void factor_symmetric(const MatrixItem& item) {
  if (item.rows == 0) return;
  const Eigen::LLT<MatrixXd> cholesky(read(item, 0));
  if (cholesky.info() != Eigen::Success || !cholesky.matrixLLT().allFinite()) {
    item.refuse("is not positive definite. Add a little to its diagonal, or use least_squares");
  }
  write(item, 0, cholesky.matrixL());
}

// Rows and columns are scaled first, so that units alone do not make a matrix look singular.
void solve_general(const MatrixItem& item) {
  if (item.rows == 0) return;
  MatrixXd a = read(item, 0);
  MatrixXd b = read(item, 1);
  Eigen::VectorXd scales = a.cwiseAbs().rowwise().maxCoeff().unaryExpr(&unit_scale);
  a = scales.asDiagonal() * a;
  b = scales.asDiagonal() * b;
  scales = a.cwiseAbs().colwise().maxCoeff().transpose().unaryExpr(&unit_scale);
  a = a * scales.asDiagonal();
  const Eigen::PartialPivLU<MatrixXd> lu(a);
  const bool regular =
      (lu.matrixLU().diagonal().array() != 0).all() && lu.rcond() >= std::numeric_limits<double>::epsilon() / 2;
  if (!regular) item.refuse("is singular to working precision. Use least_squares or pseudo_inverse");
  if (b.size() == 0) return;
  const MatrixXd x = lu.solve(b);
  write(item, 0, scales.asDiagonal() * x);
}

void substitute(const MatrixItem& item) {
  const MatrixXd a = read(item, 0);
  MatrixXd b = read(item, 1);
  if ((a.diagonal().array() == 0).any()) item.refuse("is singular: it has a zero on its diagonal");
  if (b.size() == 0) return;
  if (item.node.get<Triangle>() == Triangle::lower) {
    a.triangularView<Eigen::Lower>().solveInPlace(b);
  } else {
    a.triangularView<Eigen::Upper>().solveInPlace(b);
  }
  write(item, 0, b);
}

}  // namespace

bool lu_kernel(const Node& node, Kernel& kernel) { return add_matrices(node, kernel, factor); }
bool cholesky_kernel(const Node& node, Kernel& kernel) { return add_matrices(node, kernel, factor_symmetric); }
bool solve_kernel(const Node& node, Kernel& kernel) { return add_matrices(node, kernel, solve_general); }
bool solve_triangular_kernel(const Node& node, Kernel& kernel) { return add_matrices(node, kernel, substitute); }

}  // namespace treadle::cpu
