#include <Eigen/Eigenvalues>

#include "treadle/backends/cpu/linalg/matrices.h"

namespace treadle::cpu {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

MatrixXd read(const MatrixItem& item) {
  return Eigen::Map<const MatrixXd>(item.input(0), item.rows, item.rows).transpose();
}

void decompose_symmetric(const MatrixItem& item) {
  if (item.rows == 0) return;
  const bool vectors = item.node.get<bool>();
  const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(read(item),
                                                       vectors ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
  if (solver.info() != Eigen::Success) item.refuse("has eigenvalues that did not converge");
  std::copy_n(solver.eigenvalues().data(), item.rows, item.output(0));
  if (vectors) Eigen::Map<MatrixXd>(item.output(1), item.rows, item.rows) = solver.eigenvectors().transpose();
}

/// Makes each row about as large as its column by an exact similarity, since the error of every eigenvalue grows with
/// the largest value. Returns what each row of the eigenvectors must then be multiplied by.
VectorXd balance(MatrixXd& a) {
  constexpr int most_sweeps = 100;
  VectorXd scales = VectorXd::Ones(a.rows());
  bool changed = true;
  for (int sweep = 0; changed && sweep < most_sweeps; ++sweep) {
    changed = false;
    for (Eigen::Index i = 0; i < a.rows(); ++i) {
      const double column = a.col(i).lpNorm<1>();
      const double row = a.row(i).lpNorm<1>();
      if (!std::isnormal(column) || !std::isnormal(row)) continue;
      const double factor = std::ldexp(1.0, (std::ilogb(row) - std::ilogb(column)) / 2);
      if (column * factor + row / factor >= 0.95 * (column + row)) continue;
      a.col(i) *= factor;
      a.row(i) /= factor;
      scales[i] *= factor;
      changed = true;
    }
  }
  return scales;
}

void decompose_general(const MatrixItem& item) {
  if (item.rows == 0) return;
  const bool wants_vectors = item.node.get<bool>();
  MatrixXd a = read(item);
  const VectorXd scales = balance(a);
  const double scale = unit_scale(a.cwiseAbs().maxCoeff());
  a *= scale;
  const Eigen::EigenSolver<MatrixXd> solver(a, wants_vectors);
  if (solver.info() != Eigen::Success) item.refuse("has eigenvalues that did not converge");
  const int64_t size = item.rows;
  auto* values = reinterpret_cast<std::complex<double>*>(item.output(0));
  for (int64_t j = 0; j < size; ++j) values[j] = solver.eigenvalues()[j] / scale;
  if (!wants_vectors) return;
  // A conjugate pair of values shares two real columns: the real and the imaginary part of the first one's vector.
  auto* vectors = reinterpret_cast<std::complex<double>*>(item.output(1));
  const MatrixXd& parts = solver.pseudoEigenvectors();
  for (int64_t j = 0; j < size; ++j) {
    const double side = solver.eigenvalues()[j].imag();
    const VectorXd real = parts.col(side < 0 ? j - 1 : j).cwiseProduct(scales);
    const VectorXd imaginary = parts.col(side > 0 ? j + 1 : j).cwiseProduct(scales) * ((side > 0) - (side < 0));
    const double length = std::hypot(real.hypotNorm(), imaginary.hypotNorm());
    for (int64_t i = 0; i < size; ++i) vectors[i * size + j] = {real[i] / length, imaginary[i] / length};
  }
}

}  // namespace

bool symmetric_eigen_kernel(const Node& node, Kernel& kernel) {
  return add_matrices(node, kernel, decompose_symmetric);
}
bool eigen_kernel(const Node& node, Kernel& kernel) { return add_matrices(node, kernel, decompose_general); }

}  // namespace treadle::cpu
