#include "treadle/ml/trees/exact_split.h"

#include <cmath>

#include "treadle/base/thread_pool.h"
#include "treadle/ml/trees/radix_sort.h"
#include "treadle/ml/trees/sorted_column.h"

namespace treadle::ml {
namespace {

// Each of these three follows the samples as they move from the right side of a split to the left.

class Gini {
 public:
  Gini(const NodeSummary& node, std::vector<double>& room) : totals_(node.totals.data()), weight_(node.weight) {
    room.assign(node.totals.size(), 0);
    left_ = room.data();
    for (const double total : node.totals) right_squares_ += total * total;
    before_ = right_squares_ / weight_;
  }

  void move(const Sample& sample) {
    const auto label = static_cast<int64_t>(sample.target);
    const double weight = sample.weight;
    const double left = left_[label];
    left_[label] = left + weight;
    left_squares_ += weight * (2 * left + weight);
    right_squares_ -= weight * (2 * (totals_[label] - left) - weight);
    left_weight_ += weight;
  }

  double gain() const {
    const double right_weight = weight_ - left_weight_;
    return (left_squares_ * right_weight + right_squares_ * left_weight_) / (left_weight_ * right_weight) - before_;
  }

 private:
  const double* totals_;
  double* left_;
  double weight_;
  double before_;
  double left_weight_ = 0;
  double left_squares_ = 0;
  double right_squares_ = 0;
};

class Entropy {
 public:
  Entropy(const NodeSummary& node, std::vector<double>& room) : node_(node), left_(room) {
    left_.assign(node.totals.size(), 0);
    before_ = term(node.weight);
    for (const double total : node.totals) before_ -= term(total);
  }

  void move(const Sample& sample) {
    left_[static_cast<int64_t>(sample.target)] += sample.weight;
    left_weight_ += sample.weight;
  }

  double gain() const {
    double after = term(left_weight_) + term(node_.weight - left_weight_);
    for (size_t i = 0; i < left_.size(); ++i) after -= term(left_[i]) + term(node_.totals[i] - left_[i]);
    return before_ - after;
  }

 private:
  static double term(double weight) { return weight > 0 ? weight * std::log2(weight) : 0; }

  const NodeSummary& node_;
  std::vector<double>& left_;
  double before_;
  double left_weight_ = 0;
};

class Variance {
 public:
  Variance(const NodeSummary& node, std::vector<double>& /*room*/)
      : weight_(node.weight), mean_(node.totals[0] / node.weight) {}

  void move(const Sample& sample) {
    left_sum_ += sample.weight * (sample.target - mean_);  // centred, or large values would drown the differences
    left_weight_ += sample.weight;
  }

  double gain() const { return left_sum_ * left_sum_ * weight_ / (left_weight_ * (weight_ - left_weight_)); }

 private:
  double weight_;
  double mean_;
  double left_weight_ = 0;
  double left_sum_ = 0;
};

uint32_t rank_of(uint64_t key) { return static_cast<uint32_t>(key >> 32); }
uint32_t place_of(uint64_t key) { return static_cast<uint32_t>(key); }

struct SortedSamples {
  const Sample* samples;
  const uint64_t* keys;
  int64_t count;
  int64_t present;  // the others are missing, and come last

  const Sample& operator[](int64_t i) const { return samples[place_of(keys[i])]; }
};

/// How many samples the left side, and the right one, must have at least.
std::pair<int64_t, int64_t> least_counts(const SortedSamples& sorted, int64_t ahead, LeastLeaf least) {
  const auto weight_at = [&](int64_t place) { return sorted[(place + sorted.count - ahead) % sorted.count].weight; };
  int64_t left = 0;
  int64_t right = 0;
  for (double sum = 0; sum < least.weight && left < sorted.count;) sum += weight_at(left++);
  for (double sum = 0; sum < least.weight && right < sorted.count;) sum += weight_at(sorted.count - ++right);
  return {std::max(left, least.samples), std::max(right, least.samples)};
}

/// Improves on `best`, with the missing values on one side.
template <class Sides>
void scan(Sides sides, const SortedSamples sorted, bool missing_left, LeastLeaf least, ExactSplit& best) {
  const int64_t ahead = missing_left ? sorted.count - sorted.present : 0;
  for (int64_t i = 0; i < ahead; ++i) sides.move(sorted[sorted.present + i]);
  const auto [least_left, least_right] = least_counts(sorted, ahead, least);
  const int64_t end = std::min(sorted.present - (missing_left ? 1 : 0), sorted.count - ahead - least_right);
  double best_gain = best.gain;
  int64_t last = -1;
  for (int64_t i = 0; i < end; ++i) {
    sides.move(sorted[i]);
    if (rank_of(sorted.keys[i]) == rank_of(sorted.keys[i + 1]) || ahead + i + 1 < least_left) continue;
    const double gain = sides.gain();
    last = gain > best_gain ? i : last;
    best_gain = std::max(best_gain, gain);
  }
  if (last < 0) return;
  best.gain = std::max(best_gain, 0.0);  // rounding may take a gain of nothing below that
  best.below = sorted[last].row;
  best.above = sorted[last + 1].row;
  // Where no value is missing here, one that comes later joins the larger side.
  best.missing_left = sorted.present == sorted.count ? 2 * (last + 1) > sorted.count : missing_left;
}

/// The gain of setting apart the samples at these places.
template <class Sides>
double gain_of(Sides sides, std::span<const Sample> samples, std::span<const uint64_t> places) {
  for (const uint64_t place : places) sides.move(samples[place]);
  return std::max(sides.gain(), 0.0);
}

/// Calls `work` with an empty left side.
template <class Work>
void with_sides(Impurity impurity, const NodeSummary& node, std::vector<double>& room, const Work& work) {
  switch (impurity) {
    case Impurity::gini: return work(Gini(node, room));
    case Impurity::entropy: return work(Entropy(node, room));
    case Impurity::variance: return work(Variance(node, room));
  }
}

/// Sorts a few distinct keys by counting those below each, which takes no branch.
void sort_few(const uint64_t* keys, uint64_t* sorted, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    size_t below = 0;
    for (size_t j = 0; j < count; ++j) below += keys[j] < keys[i] ? 1 : 0;
    sorted[below] = keys[i];
  }
}

}  // namespace

Ranks::Ranks(const Matrix& x, ThreadPool& pool)
    : rows_(x.rows()), ranks_(x.rows() * x.columns()), missing_(x.columns()), binary_(x.columns()) {
  const std::vector<uint32_t> rows = row_numbers(x);
  pool.for_each(x.columns(), [&](int64_t feature) {
    const std::vector<ColumnEntry> sorted = sorted_column(x, feature, rows);
    uint32_t* ranks = &ranks_[feature * rows_];
    const auto rises = [&](size_t i) { return i > 0 && sorted[i].value != sorted[i - 1].value ? 1U : 0U; };
    uint32_t missing = 1;
    for (size_t i = 0; i < sorted.size(); ++i) missing += rises(i);
    std::fill_n(ranks, rows_, missing);
    missing_[feature] = missing;
    binary_[feature] = missing <= 2 && std::ssize(sorted) == rows_ ? 1 : 0;
    uint32_t rank = 0;
    for (size_t i = 0; i < sorted.size(); ++i) ranks[sorted[i].row] = rank += rises(i);
  });
}

// One threshold is possible, so nothing is sorted, and of a one-hot column only the ones are added up.
ExactSplit ExactSplitter::find_binary(std::span<const Sample> samples, const NodeSummary& node, int32_t feature) {
  const uint32_t* ranks = ranks_.column(feature);
  const int64_t count = std::ssize(samples);
  uint64_t* places = keys_.data();
  int64_t highs = 0;
  for (int64_t i = 0; i < count; ++i) {
    places[highs] = i;
    highs += ranks[samples[i].row];
  }
  ExactSplit split{.feature = feature, .missing_left = 2 * highs < count, .varies = highs > 0 && highs < count};
  if (std::min(highs, count - highs) < least_.samples) return split;
  if (least_.weight > 0) {
    double weight = 0;
    for (int64_t i = 0; i < highs; ++i) weight += samples[places[i]].weight;
    if (std::min(weight, node.weight - weight) < least_.weight) return split;
  }
  split.below = std::ranges::find(samples, 0U, [&](const Sample& sample) { return ranks[sample.row]; })->row;
  split.above = samples[places[0]].row;
  with_sides(impurity_, node, left_,
             [&](auto sides) { split.gain = gain_of(sides, samples, {places, places + highs}); });
  return split;
}

ExactSplit ExactSplitter::find(std::span<const Sample> samples, const NodeSummary& node, int32_t feature) {
  const size_t count = samples.size();
  if (keys_.size() < count) {
    keys_.resize(count);
    spare_.resize(count);
  }
  if (ranks_.is_binary(feature)) return find_binary(samples, node, feature);
  const uint32_t* ranks = ranks_.column(feature);
  uint64_t* keys = keys_.data();
  uint32_t low = UINT32_MAX;
  uint32_t high = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint32_t rank = ranks[samples[i].row];
    keys[i] = uint64_t{rank} << 32 | i;
    low = std::min(low, rank);
    high = std::max(high, rank);
  }
  ExactSplit best{.feature = feature, .varies = low != high};
  if (!best.varies) return best;

  SortedSamples sorted{samples.data(), spare_.data(), std::ssize(samples), std::ssize(samples)};
  if (count <= 24) {
    sort_few(keys, spare_.data(), count);
  } else {
    const auto bits = static_cast<int>(std::bit_width(high - low));
    sorted.keys = radix_sort(keys, spare_.data(), count, bits, [low](uint64_t key) { return rank_of(key) - low; });
  }
  while (rank_of(sorted.keys[sorted.present - 1]) == ranks_.missing(feature)) --sorted.present;

  for (const bool missing_left : {false, true}) {
    if (missing_left && sorted.present == sorted.count) break;
    with_sides(impurity_, node, left_, [&](auto sides) { scan(sides, sorted, missing_left, least_, best); });
  }
  return best;
}

}  // namespace treadle::ml
