#include "treadle/ml/boosting/scores.h"

#include <algorithm>
#include <cmath>

#include "treadle/ml/chunks.h"
#include "treadle/ml/statistics.h"
#include "treadle/ml/wide.h"

namespace treadle::ml {
namespace {

using wide::Doubles;
using wide::load;

constexpr int64_t chunk = 8192;

/// Rounds four rows' derivatives, which are in their units.
[[gnu::always_inline]] inline void store_gradients(Gradient* to, const Doubles& slopes, const Doubles& curvatures) {
  constexpr double rounder = 0x1.8p52;  // adding it leaves the nearest whole number in the low bits
  const auto low = reinterpret_cast<wide::Ints>(slopes + rounder);
  const auto high = reinterpret_cast<wide::Ints>(curvatures + rounder);
  wide::store(to, __builtin_shufflevector(low, high, 0, 8, 2, 10, 4, 12, 6, 14));
}

/// For a class of probability `p`. `scale` is the units in a slope of 1; a curvature has four times as many.
[[gnu::always_inline]] inline void store_class(Gradient* to, const Doubles& p, const Doubles& truth,
                                               const Doubles& scale) {
  store_gradients(to, (p - truth) * scale, p * (1 - p) * 4 * scale);
}

[[gnu::always_inline]] inline Doubles scales_at(const std::vector<double>& weights, int64_t row, double scale) {
  return weights.empty() ? wide::all(scale) : load<Doubles>(&weights[row]) * scale;
}

}  // namespace

Scores::Scores(const Examples& examples, std::span<const uint32_t> rows, const std::vector<double>& weights)
    : classes_(std::ssize(weights)),
      outputs_(outputs_for(classes_)),
      rows_(std::ssize(rows)),
      stride_((rows_ + 3) / 4 * 4),
      targets_(stride_),
      scores_(outputs_ * stride_),
      gradients_(outputs_ * stride_) {
  for (int64_t i = 0; i < rows_; ++i) targets_[i] = classes_ > 0 ? examples.labels[rows[i]] : examples.y[rows[i]];
  if (std::ranges::all_of(weights, [](double weight) { return weight == 1; })) return;
  heaviest_ = std::ranges::max(weights);
  weights_.resize(stride_);
  for (int64_t i = 0; i < rows_; ++i) weights_[i] = weights[examples.labels[rows[i]]];
}

std::vector<double> Scores::best_constants() const {
  if (classes_ == 0) return {mean_of(std::span(targets_.data(), rows_))};
  std::vector<double> logarithms(std::max<int64_t>(classes_, 2));
  for (int64_t row = 0; row < rows_; ++row) logarithms[static_cast<int64_t>(targets_[row])] += weight(row);
  for (double& total : logarithms) total = std::log(std::max(total, 1e-15 * static_cast<double>(rows_)));
  if (outputs_ == 1) return {logarithms[1] - logarithms[0]};
  const double mean = mean_of(logarithms);
  for (double& logarithm : logarithms) logarithm -= mean;
  return logarithms;
}

void Scores::start_from(const std::vector<double>& constants) {
  for (int64_t output = 0; output < outputs_; ++output) std::fill_n(of(output), rows_, constants[output]);
}

double Scores::loss(int64_t row, std::vector<double>& room) const {
  const double score = scores_[row];
  const double target = targets_[row];
  if (classes_ == 0) return (score - target) * (score - target) / 2;
  if (outputs_ == 1) return std::log(1 + std::exp(-std::abs(score))) + std::max(score, 0.0) - target * score;
  for (int64_t output = 0; output < outputs_; ++output) room[output] = scores_[output * stride_ + row];
  return softmax_in_place(room) - scores_[static_cast<int64_t>(target) * stride_ + row];
}

double Scores::mean_loss(ThreadPool& pool) const {
  const std::vector<double> sums = sum_chunks(pool, rows_, chunk, 2, [&](int64_t begin, int64_t end, auto totals) {
    std::vector<double> room(outputs_);
    double losses = 0;
    double weights = 0;
    for (int64_t row = begin; row < end; ++row) {
      losses += weight(row) * loss(row, room);
      weights += weight(row);
    }
    totals[0] += losses;
    totals[1] += weights;
  });
  return sums[0] / sums[1];
}

GradientUnits Scores::update_gradients(ThreadPool& pool) {
  if (classes_ == 0) return update_residuals(pool);
  for_chunks(pool, stride_, chunk, [&](int64_t begin, int64_t end) {
    outputs_ == 1 ? update_logistic(begin, end) : update_multinomial(begin, end);
  });
  return {heaviest_ / Gradient::most, heaviest_ / Gradient::most / 4};
}

GradientUnits Scores::update_residuals(ThreadPool& pool) {
  const double* scores = scores_.data();
  const double* targets = targets_.data();
  std::vector<double> largest(stride_ / chunk + 1, 1e-200);
  for_chunks(pool, stride_, chunk, [&](int64_t begin, int64_t end) {
    largest[begin / chunk] = wide::run([=] {
      Doubles most = wide::all(1e-200);
      for (int64_t row = begin; row < end; row += 4) {
        const Doubles residuals = load<Doubles>(scores + row) - load<Doubles>(targets + row);
        most = wide::max(most, wide::max(residuals, -residuals));
      }
      return std::max({most[0], most[1], most[2], most[3]});
    });
  });
  const double scale = Gradient::most / std::ranges::max(largest);
  for_chunks(pool, stride_, chunk, [&](int64_t begin, int64_t end) {
    wide::run([=, gradients = gradients_.data()] {
      for (int64_t row = begin; row < end; row += 4) {
        const Doubles residuals = load<Doubles>(scores + row) - load<Doubles>(targets + row);
        store_gradients(gradients + row, residuals * scale, wide::all(1));
      }
    });
  });
  return {1 / scale, 1};
}

void Scores::update_logistic(int64_t begin, int64_t end) {
  wide::run([&, scale = Gradient::most / heaviest_] {
    for (int64_t row = begin; row < end; row += 4) {
      const auto scores = load<Doubles>(&scores_[row]);
      const Doubles odds = wide::exp(wide::min(scores, -scores));
      const Doubles p = (scores < 0 ? odds : wide::all(1)) / (1 + odds);
      store_class(&gradients_[row], p, load<Doubles>(&targets_[row]), scales_at(weights_, row, scale));
    }
  });
}

void Scores::update_multinomial(int64_t begin, int64_t end) {
  std::vector<double> powers(4 * outputs_);
  wide::run([&, scale = Gradient::most / heaviest_] {
    for (int64_t row = begin; row < end; row += 4) {
      auto highest = load<Doubles>(&scores_[row]);
      for (int64_t k = 1; k < outputs_; ++k) highest = wide::max(highest, load<Doubles>(&scores_[k * stride_ + row]));
      Doubles total{};
      for (int64_t k = 0; k < outputs_; ++k) {
        const Doubles power = wide::exp(load<Doubles>(&scores_[k * stride_ + row]) - highest);
        wide::store(&powers[4 * k], power);
        total += power;
      }
      const auto labels = load<Doubles>(&targets_[row]);
      for (int64_t k = 0; k < outputs_; ++k) {
        const Doubles truth = labels == static_cast<double>(k) ? wide::all(1) : wide::all(0);
        store_class(&gradients_[k * stride_ + row], load<Doubles>(&powers[4 * k]) / total, truth,
                    scales_at(weights_, row, scale));
      }
    }
  });
}

}  // namespace treadle::ml
