#include "treadle/ml/boosting/scores.h"

#include <algorithm>
#include <cmath>

#include "treadle/ml/chunks.h"
#include "treadle/ml/statistics.h"

namespace treadle::ml {
namespace {

constexpr int64_t chunk = 8192;

}  // namespace

Scores::Scores(const Examples& examples, std::span<const uint32_t> rows, const std::vector<double>& weights)
    : classes_(std::ssize(weights)),
      outputs_(outputs_for(classes_)),
      rows_(std::ssize(rows)),
      stride_((rows_ + routines().lanes - 1) / routines().lanes * routines().lanes),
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

LossRows Scores::rows_between(int64_t begin, int64_t end, double scale) {
  const double* weights = weights_.empty() ? nullptr : weights_.data();
  return {scores_.data(), targets_.data(), weights, gradients_.data(), stride_, begin, end, scale};
}

GradientUnits Scores::update_gradients(ThreadPool& pool) {
  if (classes_ == 0) return update_residuals(pool);
  for_chunks(pool, stride_, chunk, [&](int64_t begin, int64_t end) {
    const LossRows rows = rows_between(begin, end, Gradient::most / heaviest_);
    if (outputs_ == 1) return routines().logistic_gradients(rows);
    std::vector<double> scratch(outputs_ * routines().lanes);
    routines().multinomial_gradients(rows, outputs_, scratch.data());
  });
  return {heaviest_ / Gradient::most, heaviest_ / Gradient::most / 4};
}

GradientUnits Scores::update_residuals(ThreadPool& pool) {
  std::vector<double> largest(stride_ / chunk + 1);
  for_chunks(pool, stride_, chunk, [&](int64_t begin, int64_t end) {
    largest[begin / chunk] = routines().largest_residual(rows_between(begin, end, 1));
  });
  const double scale = Gradient::most / std::max(std::ranges::max(largest), 1e-200);
  for_chunks(pool, stride_, chunk,
             [&](int64_t begin, int64_t end) { routines().residual_gradients(rows_between(begin, end, scale)); });
  return {1 / scale, 1};
}

}  // namespace treadle::ml
