#include "treadle/ml/linear/least_squares.h"

#include <algorithm>
#include <cmath>

#include "treadle/ml/decompositions.h"
#include "treadle/ml/factor.h"
#include "treadle/ml/statistics.h"
#include "treadle/sci/dense.h"

namespace treadle::ml {
namespace {

using sci::add_scaled;
using sci::dot;

/// The pseudo-inverse of a Gram matrix plus alpha on its diagonal. It is factored with that diagonal scaled to 1, so
/// that the columns' units do not matter.
class GramInverse {
 public:
  GramInverse(std::vector<double> matrix, int64_t size, double alpha, double cutoff, int threads)
      : decomposer_(threads), scales_(size) {
    for (int64_t i = 0; i < size; ++i) {
      if (matrix[i * size + i] > 0) scales_[i] = 1 / std::sqrt(matrix[i * size + i] + alpha);
    }
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t j = 0; j < size; ++j)
        matrix[i * size + j] = i == j ? 1 : matrix[i * size + j] * scales_[i] * scales_[j];
    }
    lower_ = decomposer_.cholesky(matrix, size);
    for (int64_t i = 0; lower_ && i < size; ++i) weakest_ = std::min(weakest_, std::pow((*lower_)[i * size + i], 2));
    // A pivot only bounds the least eigenvalue from above, hence the margin.
    if (lower_ && weakest_ > std::max(1e-9, 1e3 * cutoff * cutoff)) return;
    lower_.reset();
    keep_strong_directions(decomposer_.eigen(matrix, size), cutoff);
  }

  /// Roughly its reciprocal condition number.
  double weakest() const { return weakest_; }

  std::vector<double> times(std::vector<double> side) const {
    const size_t size = side.size();
    for (size_t i = 0; i < size; ++i) side[i] *= scales_[i];
    std::vector<double> result = lower_ ? decomposer_.cholesky_solve(*lower_, side) : std::vector<double>(size);
    for (size_t k = 0; k < strong_.values.size(); ++k) {
      const auto direction = std::span(strong_.vectors).subspan(k * size, size);
      add_scaled(result, dot(direction, side) / strong_.values[k], direction);
    }
    for (size_t i = 0; i < size; ++i) result[i] *= scales_[i];
    for (size_t first = 0; first < absent_.size(); first += size) {
      const auto direction = std::span(absent_).subspan(first, size);
      add_scaled(result, -dot(direction, result), direction);
    }
    return result;
  }

 private:
  void keep_strong_directions(Spectrum spectrum, double cutoff) {
    const size_t size = scales_.size();
    const double least = std::max(cutoff * cutoff, 1e-14) * spectrum.values[0];  // rounding hides any below
    while (spectrum.values.size() > 1 && spectrum.values.back() <= least) spectrum.values.pop_back();
    weakest_ = spectrum.values.back() / spectrum.values[0];
    absent_.assign(spectrum.vectors.begin() + std::ssize(spectrum.values) * std::ssize(scales_),
                   spectrum.vectors.end());
    // An entry at the level of rounding would grow with a small column's scale, until it mattered.
    for (size_t i = 0; i < absent_.size(); ++i) absent_[i] *= std::abs(absent_[i]) < 1e-12 ? 0 : scales_[i % size];
    if (!absent_.empty()) absent_ = decomposer_.orthonormal(absent_, std::ssize(scales_));
    strong_ = std::move(spectrum);
  }

  Decomposer decomposer_;
  std::vector<double> scales_;  // 0 for a column of zeros
  double weakest_ = 1;
  std::optional<std::vector<double>> lower_;  // the Cholesky factor, or else:
  Spectrum strong_;
  std::vector<double> absent_;  // orthonormal rows in the columns' own units, along which no prediction changes
};

}  // namespace

LeastSquares::LeastSquares(const Examples& examples, bool fit_intercept, ThreadPool& pool, std::string_view owner)
    : x_(examples.x), y_(examples.y), pool_(pool), center_(x_.columns()) {
  if (!is_wide()) {
    summarize_tall(fit_intercept, owner);
    return;
  }
  const Moments moments = column_moments(x_, pool, owner);
  variances_ = moments.variances;
  if (!fit_intercept) return;
  center_ = moments.means;
  y_center_ = mean_of(y_);
}

void LeastSquares::summarize_tall(bool fit_intercept, std::string_view owner) {
  const Scatter scatter = scatter_of(x_, y_, DType::f64, pool_, owner);
  const auto rows = static_cast<double>(x_.rows());
  const int64_t last = x_.columns();
  std::vector<bool> varies(scatter.width);
  for (int64_t i = 0; i < scatter.width; ++i) {
    const double variance = scatter.products[i * scatter.width + i] / rows;
    varies[i] = !is_rounding(std::sqrt(variance), scatter.means[i]);
    if (i < last) variances_.push_back(variance);
  }
  const auto product = [&](int64_t i, int64_t j) {
    const double around_means = varies[i] && varies[j] ? scatter.products[i * scatter.width + j] : 0;
    return fit_intercept ? around_means : around_means + rows * (scatter.means[i] * scatter.means[j]);
  };
  for (int64_t i = 0; i < last; ++i) {
    for (int64_t j = 0; j < last; ++j) gram_.push_back(product(i, j));
    correlations_.push_back(product(i, last));
  }
  target_square_ = product(last, last);
  require_finite(gram_, owner);
  if (!fit_intercept) return;
  std::copy_n(scatter.means.begin(), last, center_.begin());
  y_center_ = scatter.means[last];
}

double LeastSquares::intercept_for(const std::vector<double>& weights) const {
  return y_center_ - dot(center_, weights);
}

std::vector<double> LeastSquares::centered_y() const {
  std::vector<double> values = y_;
  for (double& value : values) value -= y_center_;
  return values;
}

std::vector<double> LeastSquares::solve(double alpha, double cutoff) const {
  if (is_wide()) return solve_wide(alpha, cutoff);
  const GramInverse inverse(gram_, x_.columns(), alpha, cutoff, pool_.workers());
  std::vector<double> weights = inverse.times(correlations_);
  // The Gram matrix squares the condition number. Steps on the true residual win those digits back.
  for (int step = 0; inverse.weakest() < 1e-5 && step < 3; ++step) {
    std::vector<double> slope = normal_product(x_, center_, weights, centered_y(), pool_);
    add_scaled(slope, alpha, weights);
    add_scaled(weights, -1, inverse.times(std::move(slope)));
  }
  return weights;
}

std::vector<double> LeastSquares::solve_wide(double alpha, double cutoff) const {
  std::vector<double> left;
  const Spectrum right = Decomposer(pool_.workers()).singular(centered(x_, center_), x_.columns(), &left);
  const std::vector<double> y = centered_y();
  const double least = std::max(alpha > 0 ? 0 : cutoff, 1e-14) * right.values[0];
  std::vector<double> weights(x_.columns());
  for (size_t k = 0; k < right.values.size() && right.values[k] > least; ++k) {
    const double along = dot(std::span(left).subspan(k * y.size(), y.size()), y);
    add_scaled(weights, along / (right.values[k] + alpha / right.values[k]),
               std::span(right.vectors).subspan(k * weights.size(), weights.size()));
  }
  return weights;
}

sci::Solution LeastSquares::descend(const sci::CoordinateDescentOptions& options) const {
  if (!is_wide()) return sci::coordinate_descent({gram_, correlations_, target_square_, x_.rows()}, options);
  std::vector<double> columns(x_.columns() * x_.rows());
  for (int64_t row = 0; row < x_.rows(); ++row) {
    for (int64_t j = 0; j < x_.columns(); ++j) columns[j * x_.rows() + row] = x_.at(row, j) - center_[j];
  }
  return sci::coordinate_descent(columns, centered_y(), x_.columns(), options);
}

}  // namespace treadle::ml
