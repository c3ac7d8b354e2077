#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace treadle {
class ThreadPool;
}

namespace treadle::sci {

enum class Metric { euclidean, manhattan, chebyshev };

struct KdTreeOptions {
  Metric metric = Metric::euclidean;
  int leaf_size = 32;          // the most points in a leaf
  ThreadPool* pool = nullptr;  // optional: shares the building, which gives the same tree
};

struct Neighbor {
  int64_t index = 0;  // the point's row
  double distance = 0;

  bool operator==(const Neighbor&) const = default;
};

/// Exact searches among fixed points. Results run from near to far, and equal distances from the lowest row. Any number
/// of threads may search at once. Beyond some 15 independent dimensions, a search visits most of the points.
class KdTree {
 public:
  /// Copies finite `points`, [count, width].
  KdTree(std::span<const double> points, int64_t width, const KdTreeOptions& options = {});

  int64_t size() const { return std::ssize(rows_); }
  int64_t width() const { return width_; }

  /// Asking for more points than there are is an error.
  std::vector<Neighbor> nearest(std::span<const double> query, int64_t count) const;
  /// The same for as many as `found` holds.
  void nearest(std::span<const double> query, std::span<Neighbor> found) const;
  /// The points at `radius` or nearer.
  std::vector<Neighbor> within(std::span<const double> query, double radius) const;

 private:
  /// Node i has the children 2i + 1 and 2i + 2, which halve its points.
  struct Split {
    int64_t dimension = 0;
    double left_most = 0;    // the greatest coordinate on the left
    double right_least = 0;  // the least on the right
  };
  struct Builder;
  template <Metric metric, class Collector>
  struct Search;

  void require_count(int64_t count) const;
  template <class Collector>
  void search(std::span<const double> query, Collector& collector) const;

  int64_t width_;
  Metric metric_;
  std::vector<Split> splits_;        // the nodes after these are leaves
  std::vector<int64_t> rows_;        // in the order of the leaves
  std::vector<double> coordinates_;  // for each leaf, [width, its points]
};

}  // namespace treadle::sci
