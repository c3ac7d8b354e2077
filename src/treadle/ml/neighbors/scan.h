#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "treadle/ml/large_array.h"
#include "treadle/sci/kd_tree.h"

namespace treadle::ml {

/// Exact nearest neighbours by looking at every point, which beats a tree in many dimensions. Euclidean distances are
/// first bounded from below by a product in f32, and only the points that may be near are measured in f64.
class NeighborScan {
 public:
  /// `points` is [count, width], and must outlive this.
  NeighborScan(std::span<const double> points, int64_t width, sci::Metric metric, ThreadPool& pool);

  /// For `queries`, [rows, width], fills `found`, [rows, neighbours], in the order of `sci::KdTree`.
  void nearest(const double* queries, int64_t rows, std::span<sci::Neighbor> found) const;

 private:
  /// The Euclidean distance is left squared.
  double measure(const double* query, int64_t point) const;
  /// Writes a row as the product takes it, `stride` apart, and returns a little less than its squared norm.
  double shrink(const double* row, double factor, float* to, int64_t stride) const;
  void filter(const double* queries, int64_t rows, std::span<sci::Neighbor> found) const;

  std::span<const double> points_;
  int64_t width_;
  int64_t count_;
  sci::Metric metric_;
  int64_t panel_;               // the points in two vectors of floats
  std::vector<double> center_;  // [width]
  double scale_ = 1;            // brings most centered points within 1
  LargeArray<float> panels_;    // [panels, width + 1, panel]: the coordinates, then the squared norms
};

}  // namespace treadle::ml
