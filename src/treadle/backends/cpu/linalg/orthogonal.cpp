#include <Eigen/QR>
#include <Eigen/SVD>

#include "treadle/backends/cpu/linalg/matrices.h"

namespace treadle::cpu {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using Rows = Eigen::Map<Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

Rows matrix_of(const MatrixItem& item, const Tensor& x) { return {item.part<double>(x), x.size(-2), x.size(-1)}; }

/// The matrix times a power of two, so that no square of a value overflows or vanishes.
MatrixXd scaled_input(const MatrixItem& item, double& scale) {
  const Rows a = matrix_of(item, item.node.inputs[0]);
  scale = unit_scale(a.cwiseAbs().maxCoeff());
  return a * scale;
}

/// An empty matrix has any basis. Those are the outputs from the second on.
bool write_if_empty(const MatrixItem& item) {
  if (item.rows > 0 && item.columns > 0) return false;
  for (size_t i = 1; i < item.node.outputs.size(); ++i) matrix_of(item, item.node.outputs[i]).setIdentity();
  return true;
}

void factor_by_reflections(const MatrixItem& item) {
  if (write_if_empty(item)) return;
  double scale = 1;
  const Eigen::HouseholderQR<MatrixXd> qr(scaled_input(item, scale));
  Rows r = matrix_of(item, item.node.outputs[0]);
  r = qr.matrixQR().topRows(r.rows()).triangularView<Eigen::Upper>();
  r /= scale;
  if (item.node.outputs.size() == 1) return;
  MatrixXd q = MatrixXd::Identity(item.rows, r.rows());
  q.applyOnTheLeft(qr.householderQ());
  matrix_of(item, item.node.outputs[1]) = q;
}

/// Writes the factors, and returns whether they pass two checks that cost little beside finding them.
template <class Svd>
bool write_factors(const MatrixItem& item, const MatrixXd& a, double scale, const Svd& svd) {
  const VectorXd& values = svd.singularValues();
  const double size = a.norm();
  const double allowed = 1e-14 * static_cast<double>(a.rows() + a.cols() + 64) * size;
  if (svd.info() != Eigen::Success || !(std::abs(values.norm() - size) <= allowed)) return false;
  Eigen::Map<VectorXd>(item.output(0), values.size()) = values / scale;
  if (item.node.outputs.size() == 1) return true;
  matrix_of(item, item.node.outputs[1]) = svd.matrixU();
  matrix_of(item, item.node.outputs[2]) = svd.matrixV().transpose();
  VectorXd probe = VectorXd::Zero(a.cols());
  VectorXd image = VectorXd::Zero(a.rows());
  for (Eigen::Index i = 0; i < values.size(); ++i) {
    const double weight = std::cos(static_cast<double>(i));
    probe += weight * svd.matrixV().col(i);
    image += weight * values[i] * svd.matrixU().col(i);
  }
  image.noalias() -= a * probe;
  return image.norm() <= allowed;
}

// Divide and conquer is much the faster, but its deflation can go wrong where values cluster. Rotations then take over.
void factor_by_values(const MatrixItem& item) {
  if (write_if_empty(item)) return;
  const std::vector<Tensor>& outputs = item.node.outputs;
  unsigned options = 0;
  if (outputs.size() > 1) {
    options |= outputs[1].size(-1) > item.columns ? Eigen::ComputeFullU : Eigen::ComputeThinU;
    options |= outputs[2].size(-2) > item.rows ? Eigen::ComputeFullV : Eigen::ComputeThinV;
  }
  double scale = 1;
  const MatrixXd a = scaled_input(item, scale);
  if (write_factors(item, a, scale, Eigen::BDCSVD<MatrixXd>(a, options))) return;
  if (!write_factors(item, a, scale, Eigen::JacobiSVD<MatrixXd>(a, options)))
    item.refuse("has values that did not converge");
}

}  // namespace

bool qr_kernel(const Node& node, Kernel& kernel) { return add_matrices(node, kernel, factor_by_reflections); }
bool svd_kernel(const Node& node, Kernel& kernel) { return add_matrices(node, kernel, factor_by_values); }

}  // namespace treadle::cpu
