#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "treadle/ml/metrics.h"
#include "treadle/ml/metrics/paired.h"
#include "treadle/ml/statistics.h"

namespace treadle::ml {
namespace {

double squared_error(double truth, double predicted) { return (truth - predicted) * (truth - predicted); }
double absolute_error(double truth, double predicted) { return std::abs(truth - predicted); }

double explained_share(double unexplained, const std::vector<double>& truth) {
  const double total = variance_of(truth);
  if (total == 0) return unexplained == 0 ? 1 : 0;
  return 1 - unexplained / total;
}

}  // namespace

double r2_score(const Tensor& truth, const Tensor& predicted) {
  const Paired rows("r2_score", truth, predicted);
  return explained_share(mean_of(rows.map(squared_error)), rows.truth);
}

double explained_variance(const Tensor& truth, const Tensor& predicted) {
  const Paired rows("explained_variance", truth, predicted);
  return explained_share(variance_of(rows.map(std::minus<>())), rows.truth);
}

double mean_squared_error(const Tensor& truth, const Tensor& predicted) {
  return mean_of(Paired("mean_squared_error", truth, predicted).map(squared_error));
}

double root_mean_squared_error(const Tensor& truth, const Tensor& predicted) {
  return std::sqrt(mean_squared_error(truth, predicted));
}

double mean_absolute_error(const Tensor& truth, const Tensor& predicted) {
  return mean_of(Paired("mean_absolute_error", truth, predicted).map(absolute_error));
}

double median_absolute_error(const Tensor& truth, const Tensor& predicted) {
  std::vector<double> errors = Paired("median_absolute_error", truth, predicted).map(absolute_error);
  return quantile_of(errors, 0.5);
}

double mean_absolute_percentage_error(const Tensor& truth, const Tensor& predicted) {
  return mean_of(Paired("mean_absolute_percentage_error", truth, predicted).map([](double actual, double guess) {
    return absolute_error(actual, guess) / std::max(std::abs(actual), std::numeric_limits<double>::epsilon());
  }));
}

double max_error(const Tensor& truth, const Tensor& predicted) {
  return std::ranges::max(Paired("max_error", truth, predicted).map(absolute_error));
}

}  // namespace treadle::ml
