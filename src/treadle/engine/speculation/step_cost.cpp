#include "treadle/engine/speculation/step_cost.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace treadle {
namespace {

// Variances, in the logarithm of the time.
constexpr double slope_doubt = 0.1 * 0.1;
constexpr double slope_drift = 0.003 * 0.003;  // for each step
constexpr double level_drift = 0.03 * 0.03;
constexpr double load_change = 0.1 * 0.1;
constexpr double noise = 0.1 * 0.1;

}  // namespace

StepCost::StepCost() {
  // The slopes err together: all lie nearer to a time that is proportional to the tokens, or to a constant one.
  const auto steeper = [&](size_t i) { return 0.7 * (std::numbers::ln2 - means_[i]); };
  const auto flatter = [&](size_t i) { return 0.4 * means_[i]; };
  for (size_t i = 1; i < size; ++i) {
    for (size_t j = 1; j < size; ++j) covariance_[i][j] = steeper(i) * steeper(j) + flatter(i) * flatter(j);
    covariance_[i][i] += slope_doubt;
  }
  covariance_[0][0] = 1e4;
}

StepCost::Vector StepCost::terms_of(int64_t tokens) {
  const double doublings = std::log2(static_cast<double>(tokens));
  Vector terms = {1};
  for (size_t i = 1; i < size; ++i) terms[i] = std::clamp(doublings - static_cast<double>(i - 1), 0.0, 1.0);
  terms.back() = std::max(doublings - (size - 2), 0.0);
  return terms;
}

double StepCost::relative(int64_t tokens) const {
  const Vector terms = terms_of(tokens);
  return std::exp(std::inner_product(terms.begin() + 1, terms.end(), means_.begin() + 1, 0.0));
}

double StepCost::milliseconds(int64_t tokens) const {
  return sequences_ == 0 ? 0 : std::exp(means_[0]) * relative(tokens);
}

void StepCost::observe(int64_t sequences, int64_t tokens, double duration_ms) {
  covariance_[0][0] += sequences == sequences_ ? level_drift : load_change;
  sequences_ = sequences;
  for (size_t i = 1; i < size; ++i) {
    if (covariance_[i][i] < slope_doubt) covariance_[i][i] += slope_drift;
  }

  const Vector terms = terms_of(tokens);
  const auto weigh = [&](const Vector& x) { return std::inner_product(terms.begin(), terms.end(), x.begin(), 0.0); };
  Vector gains;
  std::ranges::transform(covariance_, gains.begin(), weigh);
  const double variance = weigh(gains) + noise;
  // A step that another process interrupted says little.
  const double bound = 2.5 * std::sqrt(variance);
  const double surprise = std::clamp(std::log(std::max(duration_ms, 1e-6)) - weigh(means_), -bound, bound);
  for (size_t i = 0; i < size; ++i) {
    means_[i] += gains[i] * surprise / variance;
    if (i > 0) means_[i] = std::clamp(means_[i], 0.01, 1.0);  // more tokens never take less time
    for (size_t j = 0; j < size; ++j) covariance_[i][j] -= gains[i] * gains[j] / variance;
  }
}

}  // namespace treadle
