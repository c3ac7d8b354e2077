#include "treadle/ml/boosting/leafwise.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "treadle/ml/chunks.h"

namespace treadle::ml {
namespace {

constexpr double least_curvature = 1e-3;  // of a side of a split, as in scikit-learn

}  // namespace

LeafwiseGrower::LeafwiseGrower(const BinnedRows& data, const BinEdges& edges, const BoostingOptions& options,
                               uint64_t seed, ThreadPool& pool)
    : edges_(edges),
      options_(options),
      pool_(pool),
      draws_(seed),
      builder_(data, edges, pool),
      groups_(data, pool),
      features_(edges.size()) {
  std::iota(features_.begin(), features_.end(), 0);
}

Tree LeafwiseGrower::grow(const Gradient* gradients, GradientUnits units, std::vector<double>& gains) {
  gradients_ = gradients;
  units_ = units;
  groups_.reset();
  history_.clear();
  Leaf root{.node = 0, .depth = 0, .histogram = histogram_of(0)};
  root.sum = std::accumulate(root.histogram.begin(), root.histogram.begin() + builder_.start(1), GradientSum{});
  sums_ = {root.sum};
  consider(std::move(root));

  Tree tree;
  for (int left = options_.max_leaf_nodes.value_or(INT32_MAX) - 1; left > 0 && !open_.empty(); --left) {
    const auto best = std::ranges::max_element(open_, {}, [](const Leaf& leaf) { return leaf.split.gain; });
    Leaf parent = std::move(*best);
    open_.erase(best);
    gains[parent.split.rule.feature] += parent.split.gain * units.slope * units.slope;
    divide(std::move(parent), left == 1, tree);
  }
  for (Leaf& leaf : open_) spare_histograms_.push_back(std::move(leaf.histogram));
  open_.clear();

  for (size_t node = 0; node < tree.nodes.size(); ++node) {
    if (tree.nodes[node].feature >= 0) continue;
    tree.nodes[node].next = tree.values.size();
    const double slope = static_cast<double>(sums_[node].slope) * units.slope;
    const double step = -slope / std::max(curvature(sums_[node]) + options_.l2_regularization, least_curvature);
    tree.values.push_back(options_.learning_rate * step);
  }
  return tree;
}

void LeafwiseGrower::replay(RowGroups& others) const {
  others.reset();
  for (const auto& [node, rule] : history_) others.split(node, rule);
}

double LeafwiseGrower::curvature(const GradientSum& sum) const {
  return static_cast<double>(sum.curvature) * units_.curvature;
}

bool LeafwiseGrower::may_split(const Leaf& leaf) const {
  return leaf.sum.rows / 2 >= options_.min_samples_leaf && leaf.depth < options_.max_depth.value_or(INT32_MAX) &&
         curvature(leaf.sum) >= 2 * least_curvature;
}

LeafwiseGrower::Split LeafwiseGrower::best_split(const Leaf& leaf, int32_t feature) const {
  const GradientSum* bins = &leaf.histogram[builder_.start(feature)];
  const auto missing_bin = static_cast<int>(edges_[feature].size());
  const GradientSum total = leaf.sum;
  const double l2 = options_.l2_regularization;
  const int64_t least_rows = options_.min_samples_leaf;
  const auto square = [](int64_t slope) { return static_cast<double>(slope) * static_cast<double>(slope); };
  const double before = square(total.slope) / (curvature(total) + l2);
  double best_worth = before * (1 + 1e-14);  // rounding is no gain
  Split best;
  const auto scan = [&](GradientSum left, bool missing_left) {
    for (int bin = 0; bin < missing_bin; ++bin) {
      left = left + bins[bin];
      const GradientSum right = total - left;
      if (right.rows < least_rows) return;
      const double left_curvature = curvature(left);
      const double right_curvature = curvature(right);
      if (left.rows < least_rows || std::min(left_curvature, right_curvature) < least_curvature) continue;
      const double worth = square(left.slope) / (left_curvature + l2) + square(right.slope) / (right_curvature + l2);
      if (worth <= best_worth) continue;
      best_worth = worth;
      best = {.gain = worth - before, .rule = {feature, bin, missing_bin, missing_left}, .left = left};
    }
  };
  scan({}, false);
  if (bins[missing_bin].rows > 0) {
    scan(bins[missing_bin], true);
  } else {
    best.rule.missing_left = 2 * best.left.rows > total.rows;  // a value that is missing later joins the larger side
  }
  return best;
}

/// Keeps the leaf open if a split would gain.
void LeafwiseGrower::consider(Leaf leaf) {
  if (may_split(leaf)) {
    const auto wanted = static_cast<int64_t>(std::ceil(options_.max_features * static_cast<double>(features_.size())));
    if (wanted < std::ssize(features_)) draws_.choose(std::span(features_), wanted);
    std::vector<Split> splits(wanted);
    const auto search = [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) splits[i] = best_split(leaf, features_[i]);
    };
    if (leaf.histogram.size() < 2048) {
      search(0, wanted);
    } else {
      for_chunks(pool_, wanted, 4, std::ref(search));
    }
    leaf.split = *std::ranges::max_element(splits, {}, &Split::gain);
  }
  if (leaf.split.gain > 0) {
    open_.push_back(std::move(leaf));
  } else {
    spare_histograms_.push_back(std::move(leaf.histogram));
  }
}

/// Only the smaller child's rows are read: the larger one's histogram is what that leaves of the parent's.
void LeafwiseGrower::divide(Leaf parent, bool is_last, Tree& tree) {
  const BinRule& rule = parent.split.rule;
  const uint32_t left = tree.split(parent.node, rule.feature, edges_[rule.feature][rule.last_bin], rule.missing_left);
  groups_.split(parent.node, rule);
  history_.emplace_back(parent.node, rule);
  Leaf small{.node = left, .depth = parent.depth + 1, .sum = parent.split.left};
  Leaf large{.node = left + 1, .depth = parent.depth + 1, .sum = parent.sum - parent.split.left};
  sums_.insert(sums_.end(), {small.sum, large.sum});
  if (small.sum.rows > large.sum.rows) std::swap(small, large);
  if (is_last || !(may_split(small) || may_split(large))) {
    spare_histograms_.push_back(std::move(parent.histogram));
    return;
  }
  small.histogram = histogram_of(small.node);
  large.histogram = std::move(parent.histogram);
  std::ranges::transform(large.histogram, small.histogram, large.histogram.begin(), std::minus());
  consider(std::move(small));
  consider(std::move(large));
}

Histogram LeafwiseGrower::histogram_of(uint32_t node) {
  Histogram histogram;
  if (!spare_histograms_.empty()) {
    histogram = std::move(spare_histograms_.back());
    spare_histograms_.pop_back();
  }
  builder_.build(groups_.rows(node), gradients_, histogram);
  return histogram;
}

}  // namespace treadle::ml
