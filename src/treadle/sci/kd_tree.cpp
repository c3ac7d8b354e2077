#include "treadle/sci/kd_tree.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/thread_pool.h"
#include "treadle/sci/ending.h"
#include "treadle/sci/pair.h"

namespace treadle::sci {
namespace {

constexpr int64_t lanes = 8;         // points whose distances advance together
constexpr double slack = 1 + 1e-12;  // a bound is summed in another order than a distance

struct Branch {
  int64_t node = 0;
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  Branch left() const { return {2 * node + 1, begin, begin + size() / 2}; }
  Branch right() const { return {2 * node + 2, begin + size() / 2, end}; }
};

void require_coordinates(std::string_view name, std::span<const double> values, int64_t width) {
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (std::abs(values[i]) <= 1e150) continue;  // so that squares stay finite
    fail(ErrorKind::invalid_argument, "KdTree: row {}, column {} of {} is {}, but must be finite and within 1e150.",
         i / width, i % width, name, values[i]);
  }
}

// Searches compare squares of Euclidean distances, and other distances as they are.

template <Metric metric, class T>
T term(T offset) {
  if constexpr (metric == Metric::euclidean) return offset * offset;
  return offset > -offset ? offset : -offset;
}

template <Metric metric, class T>
T join(T total, T next) {
  if constexpr (metric == Metric::chebyshev) return total > next ? total : next;
  return total + next;
}

constexpr auto nearer = [](const Neighbor& a, const Neighbor& b) {
  return a.distance < b.distance || (a.distance == b.distance && a.index < b.index);
};

/// A heap with the farthest on top.
struct Nearest {
  std::span<Neighbor> heap;

  double reach() const { return heap[0].distance; }

  void offer(const Neighbor& point) const {
    if (!nearer(point, heap[0])) return;
    size_t at = 0;
    for (size_t child = 1; child < heap.size(); child = 2 * at + 1) {
      if (child + 1 < heap.size() && nearer(heap[child], heap[child + 1])) ++child;
      if (!nearer(point, heap[child])) break;
      heap[std::exchange(at, child)] = heap[child];
    }
    heap[at] = point;
  }
};

struct Within {
  double limit;
  std::vector<Neighbor> found;

  double reach() const { return limit; }
  void offer(const Neighbor& point) { found.push_back(point); }
};

void finish(std::span<Neighbor> found, Metric metric) {
  if (metric == Metric::euclidean) {
    for (Neighbor& point : found) point.distance = std::sqrt(point.distance);
  }
  std::sort(found.begin(), found.end(), nearer);
}

}  // namespace

struct KdTree::Builder {
  KdTree& tree;
  std::span<const double> points;
  std::vector<std::pair<double, int64_t>> order;  // a coordinate, and its row

  const double* point(int64_t place) const { return &points[order[place].second * tree.width_]; }

  /// Judged by a sample, which saves reading every point at every level.
  int64_t widest_dimension(const Branch& branch) const {
    std::vector<double> least(point(branch.begin), point(branch.begin) + tree.width_);
    std::vector<double> most = least;
    for (int64_t i = branch.begin; i < branch.end; i += 1 + branch.size() / 64) {
      const double* values = point(i);
      for (int64_t d = 0; d < tree.width_; ++d) {
        least[d] = std::min(least[d], values[d]);
        most[d] = std::max(most[d], values[d]);
      }
    }
    for (int64_t d = 0; d < tree.width_; ++d) most[d] -= least[d];
    return std::max_element(most.begin(), most.end()) - most.begin();
  }

  void split(const Branch& branch) {
    const int64_t dimension = widest_dimension(branch);
    for (int64_t i = branch.begin; i < branch.end; ++i) order[i].first = point(i)[dimension];
    const auto first = order.begin() + branch.begin;
    const auto middle = order.begin() + branch.left().end;
    const auto lower = [](const auto& a, const auto& b) { return a.first < b.first; };
    std::nth_element(first, middle, order.begin() + branch.end, lower);
    tree.splits_[branch.node] = {dimension, std::max_element(first, middle, lower)->first, middle->first};
  }

  void grow(const Branch& branch) {
    if (branch.node < std::ssize(tree.splits_)) {
      split(branch);
      grow(branch.left());
      grow(branch.right());
      return;
    }
    double* leaf = &tree.coordinates_[branch.begin * tree.width_];
    for (int64_t i = 0; i < branch.size(); ++i) {
      tree.rows_[branch.begin + i] = order[branch.begin + i].second;
      for (int64_t d = 0; d < tree.width_; ++d) leaf[d * branch.size() + i] = point(branch.begin + i)[d];
    }
  }

  /// A level at a time, until there are enough branches to share out.
  void grow(ThreadPool& pool) {
    std::vector<Branch> level = {{0, 0, tree.size()}};
    while (std::ssize(level) / 4 < pool.workers() && level[0].node < std::ssize(tree.splits_)) {
      pool.for_each(std::ssize(level), [&](int64_t i) { split(level[i]); });
      for (const Branch& branch : std::exchange(level, {})) level.insert(level.end(), {branch.left(), branch.right()});
    }
    pool.for_each(std::ssize(level), [&](int64_t i) { grow(level[i]); });
  }
};

template <Metric metric, class Collector>
struct KdTree::Search {
  const KdTree& tree;
  const double* query;
  double* terms;  // for each dimension, what the query's distance from the present cell has of it
  Collector& collector;

  void scan(const Branch& leaf) {
    const int64_t count = leaf.size();
    for (int64_t first = 0; first < count; first += lanes) {
      Pair totals[lanes / 2] = {};
      const double* values = &tree.coordinates_[leaf.begin * tree.width_ + first];
      for (int64_t d = 0; d < tree.width_; ++d, values += count) {
#pragma GCC unroll 4
        for (int64_t j = 0; j < lanes / 2; ++j) {
          totals[j] = join<metric>(totals[j], term<metric>(load_pair(values + 2 * j) - query[d]));
        }
      }
      const auto smaller = [](Pair a, Pair b) { return a < b ? a : b; };
      const Pair least = smaller(smaller(totals[0], totals[1]), smaller(totals[2], totals[3]));
      if (std::min(least[0], least[1]) > collector.reach()) continue;
      const Pair distances[] = {totals[0], totals[1], totals[2], totals[3]};  // lets `totals` stay in registers
      for (int64_t j = 0; j < std::min(lanes, count - first); ++j) {
        const double distance = distances[j / 2][j % 2];
        if (distance <= collector.reach()) collector.offer({tree.rows_[leaf.begin + first + j], distance});
      }
    }
  }

  /// No point of the branch is nearer than `bound`.
  void visit(const Branch& branch, double bound) {
    if (branch.node >= std::ssize(tree.splits_)) return scan(branch);
    const Split& split = tree.splits_[branch.node];
    const double past_left = query[split.dimension] - split.left_most;
    const double before_right = split.right_least - query[split.dimension];
    const bool left_first = past_left <= before_right;
    visit(left_first ? branch.left() : branch.right(), bound);
    const double outer = terms[split.dimension];
    const double inner = term<metric>(left_first ? before_right : past_left);
    const double far_bound = metric == Metric::chebyshev ? std::max(bound, inner) : bound + (inner - outer);
    if (far_bound > collector.reach() * slack) return;
    terms[split.dimension] = inner;
    visit(left_first ? branch.right() : branch.left(), far_bound);
    terms[split.dimension] = outer;
  }
};

KdTree::KdTree(std::span<const double> points, int64_t width, const KdTreeOptions& options)
    : width_(width), metric_(options.metric) {
  if (width < 1 || std::ssize(points) % width != 0) {
    fail(ErrorKind::invalid_argument, "KdTree: {} values are no whole number of points of width {}.", points.size(),
         width);
  }
  if (options.leaf_size < 1) {
    fail(ErrorKind::invalid_argument, "KdTree: leaf_size is {}, but must be 1 or more.", options.leaf_size);
  }
  require_coordinates("the points", points, width);
  rows_.resize(points.size() / width);
  int64_t leaves = 1;
  while (leaves * std::max(options.leaf_size, 2) < size()) leaves *= 2;  // 2 keeps every leaf from being empty
  splits_.resize(leaves - 1);
  coordinates_.resize(points.size() + lanes);  // a scan reads whole groups of lanes
  Builder builder{*this, points};
  builder.order.resize(size());
  for (int64_t i = 0; i < size(); ++i) builder.order[i].second = i;
  if (options.pool != nullptr) {
    builder.grow(*options.pool);
  } else {
    builder.grow({0, 0, size()});
  }
}

template <class Collector>
void KdTree::search(std::span<const double> query, Collector& collector) const {
  require_size("KdTree", "the query", query.size(), width_);
  require_coordinates("the query", query, width_);
  std::array<double, 32> few;
  std::vector<double> many(query.size() > few.size() ? width_ : 0);
  double* terms = many.empty() ? few.data() : many.data();
  std::fill_n(terms, width_, 0.0);
  const auto run = [&](auto search) { search.visit({0, 0, size()}, 0); };
  switch (metric_) {
    case Metric::euclidean: return run(Search<Metric::euclidean, Collector>{*this, query.data(), terms, collector});
    case Metric::manhattan: return run(Search<Metric::manhattan, Collector>{*this, query.data(), terms, collector});
    case Metric::chebyshev: return run(Search<Metric::chebyshev, Collector>{*this, query.data(), terms, collector});
  }
}

void KdTree::require_count(int64_t count) const {
  if (count < 0 || count > size()) {
    fail(ErrorKind::invalid_argument, "KdTree: {} neighbours are asked for, but there are {} points.", count, size());
  }
}

void KdTree::nearest(std::span<const double> query, std::span<Neighbor> found) const {
  require_count(std::ssize(found));
  if (found.empty()) return;
  std::ranges::fill(found, Neighbor{size(), std::numeric_limits<double>::infinity()});
  Nearest collector{found};
  search(query, collector);
  finish(found, metric_);
}

std::vector<Neighbor> KdTree::nearest(std::span<const double> query, int64_t count) const {
  require_count(count);
  std::vector<Neighbor> found(count);
  nearest(query, found);
  return found;
}

std::vector<Neighbor> KdTree::within(std::span<const double> query, double radius) const {
  if (!(radius >= 0)) fail(ErrorKind::invalid_argument, "KdTree: the radius is {}, but must be 0 or more.", radius);
  Within collector{metric_ == Metric::euclidean ? radius * radius * slack : radius};
  search(query, collector);
  finish(collector.found, metric_);
  while (!collector.found.empty() && collector.found.back().distance > radius) collector.found.pop_back();
  return std::move(collector.found);
}

}  // namespace treadle::sci
