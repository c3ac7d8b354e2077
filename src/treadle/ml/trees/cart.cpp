#include "treadle/ml/trees/cart.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "treadle/base/interrupt.h"
#include "treadle/base/thread_pool.h"
#include "treadle/ml/trees/draws.h"
#include "treadle/ml/trees/sorted_column.h"

namespace treadle::ml {
namespace {

double weight_of(const std::vector<Sample>& samples) {
  double weight = 0;
  for (const Sample& sample : samples) weight += sample.weight;
  return weight;
}

/// A node, its run of the samples, and the split that it would take.
struct Branch {
  uint32_t node;
  int64_t begin;
  int64_t end;
  int64_t depth;
  ExactSplit split;

  bool operator<(const Branch& other) const {
    return split.gain != other.split.gain ? split.gain < other.split.gain : node > other.node;
  }
};

class Grower {
 public:
  Grower(const Matrix& x, const Ranks& ranks, std::vector<Sample> samples, const CartSettings& settings, uint64_t seed,
         ThreadPool* pool)
      : x_(x),
        ranks_(ranks),
        settings_(settings),
        pool_(pool),
        best_first_(settings.max_leaf_nodes < std::ssize(samples)),
        draws_(seed),
        samples_(std::move(samples)),
        right_side_(samples_.size()),
        features_(x.columns()),
        found_(settings.max_features),
        splitters_(pool != nullptr ? pool->workers() : 1,
                   {ranks,
                    settings.impurity,
                    {settings.min_samples_leaf, settings.min_weight_fraction_leaf * weight_of(samples_)}}),
        pure_leaves_(settings.classes, -1),
        grown_{.gains = std::vector<double>(x.columns())} {
    std::iota(features_.begin(), features_.end(), 0);
    least_gain_ = settings.min_impurity_decrease * weight_of(samples_);
  }

  GrownTree grow() {
    visit({.node = 0, .begin = 0, .end = std::ssize(samples_), .depth = 0});
    for (int64_t leaves = 1; leaves < settings_.max_leaf_nodes && !open_.empty(); ++leaves) {
      check_interrupt();
      if (best_first_) std::pop_heap(open_.begin(), open_.end());
      const Branch branch = open_.back();
      open_.pop_back();
      divide(branch);
    }
    for (const Branch& branch : open_) {
      summarize(branch);
      close(branch);
    }
    grown_.tree.nodes.shrink_to_fit();
    return std::move(grown_);
  }

 private:
  std::span<Sample> samples_of(const Branch& branch) {
    return std::span(samples_).subspan(branch.begin, branch.end - branch.begin);
  }

  void summarize(const Branch& branch) {
    summary_.totals.assign(std::max<int64_t>(settings_.classes, 1), 0);
    const double first = samples_[branch.begin].target;
    double weight = 0;
    double sum = 0;
    bool pure = true;
    for (const Sample& sample : samples_of(branch)) {
      weight += sample.weight;
      sum += sample.weight * sample.target;
      pure &= sample.target == first;
      if (settings_.classes > 0) summary_.totals[static_cast<int64_t>(sample.target)] += sample.weight;
    }
    if (settings_.classes == 0) summary_.totals[0] = sum;
    summary_.weight = weight;
    summary_.pure = pure;
  }

  /// Leaves a node open if it has a split, and otherwise makes it a leaf.
  void visit(Branch branch) {
    summarize(branch);
    const int64_t count = branch.end - branch.begin;
    if (!summary_.pure && branch.depth < settings_.max_depth && count >= settings_.min_samples_split &&
        count / 2 >= settings_.min_samples_leaf) {
      branch.split = best_split(samples_of(branch));
    }
    if (branch.split.gain < least_gain_) return close(branch);
    open_.push_back(branch);
    if (best_first_) std::push_heap(open_.begin(), open_.end());
  }

  /// Among equal gains, the feature drawn first wins.
  ExactSplit best_split(std::span<const Sample> samples) {
    const size_t wanted = found_.size();
    draws_.choose(std::span(features_), wanted);
    const size_t shares = samples.size() * wanted >= 1024 ? splitters_.size() : 1;
    const auto search = [&](size_t share) {
      for (size_t i = share; i < wanted; i += shares)
        found_[i] = splitters_[share].find(samples, summary_, features_[i]);
    };
    if (shares > 1) {
      pool_->for_each(static_cast<int64_t>(shares), std::ref(search));
    } else {
      search(0);
    }
    ExactSplit best = *std::ranges::max_element(found_, {}, &ExactSplit::gain);
    best.varies = std::ranges::any_of(found_, &ExactSplit::varies);
    for (size_t i = wanted; i < features_.size() && !best.varies; ++i) {
      draws_.choose(std::span(features_).subspan(i), 1);
      best = splitters_[0].find(samples, summary_, features_[i]);
    }
    return best;
  }

  /// Both sides keep their order, so that rows are always read from low to high.
  void divide(const Branch& branch) {
    const ExactSplit& split = branch.split;
    const uint32_t* ranks = ranks_.column(split.feature);
    const uint32_t last_left = ranks[split.below];
    const uint32_t also_left = split.missing_left ? ranks_.missing(split.feature) : 0;
    int64_t middle = branch.begin;
    int64_t right = 0;
    for (const Sample sample : samples_of(branch)) {
      const uint32_t rank = ranks[sample.row];
      const int64_t goes_left = int64_t{rank <= last_left} | int64_t{rank == also_left};
      samples_[middle] = right_side_[right] = sample;
      middle += goes_left;
      right += 1 - goes_left;
    }
    std::copy_n(right_side_.begin(), right, samples_.begin() + middle);

    const double above = x_.at(split.above, split.feature);
    const double threshold = std::isnan(above) ? std::numeric_limits<double>::max()
                                               : threshold_between(x_.at(split.below, split.feature), above);
    const uint32_t left = grown_.tree.split(branch.node, split.feature, threshold, split.missing_left);
    grown_.gains[split.feature] += split.gain;
    visit({.node = left, .begin = branch.begin, .end = middle, .depth = branch.depth + 1});
    visit({.node = left + 1, .begin = middle, .end = branch.end, .depth = branch.depth + 1});
  }

  /// Makes a leaf of the node that was summarized last. The pure leaves of a class share their values.
  void close(const Branch& branch) {
    std::vector<double>& values = grown_.tree.values;
    const double first = samples_[branch.begin].target;
    auto row = static_cast<int32_t>(values.size() / summary_.totals.size());
    if (summary_.pure && settings_.classes > 0) {
      int32_t& shared = pure_leaves_[static_cast<int64_t>(first)];
      if (shared < 0) shared = row;
      row = shared;
    }
    grown_.tree.nodes[branch.node].next = row;
    if (row * summary_.totals.size() < values.size()) return;
    for (const double total : summary_.totals) values.push_back(total / summary_.weight);
    if (summary_.pure && settings_.classes == 0) values.back() = first;  // without the mean's rounding
  }

  const Matrix& x_;
  const Ranks& ranks_;
  const CartSettings& settings_;
  ThreadPool* pool_;
  bool best_first_;  // otherwise depth first, which keeps a subtree's rows in the cache
  double least_gain_ = 0;
  Draws draws_;
  std::vector<Sample> samples_;
  std::vector<Sample> right_side_;
  std::vector<int32_t> features_;
  std::vector<ExactSplit> found_;
  std::vector<ExactSplitter> splitters_;
  std::vector<int32_t> pure_leaves_;  // [classes], a row of the tree's values
  std::vector<Branch> open_;
  NodeSummary summary_;
  GrownTree grown_;
};

}  // namespace

GrownTree grow_cart(const Matrix& x, const Ranks& ranks, std::vector<Sample> samples, const CartSettings& settings,
                    uint64_t seed, ThreadPool* pool) {
  return Grower(x, ranks, std::move(samples), settings, seed, pool).grow();
}

}  // namespace treadle::ml
