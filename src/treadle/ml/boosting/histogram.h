// Sums of gradients by bin. They are integers, so they are the same in any order, and subtract exactly.
#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "treadle/ml/boosting/bins.h"
#include "treadle/ml/routines.h"

namespace treadle::ml {

struct GradientSum {
  int64_t slope = 0;
  int64_t curvature = 0;
  int64_t rows = 0;

  GradientSum operator+(const GradientSum& other) const {
    return {slope + other.slope, curvature + other.curvature, rows + other.rows};
  }
  GradientSum operator-(const GradientSum& other) const {
    return {slope - other.slope, curvature - other.curvature, rows - other.rows};
  }
};

/// The bins of each feature in turn.
using Histogram = std::vector<GradientSum>;

class HistogramBuilder {
 public:
  HistogramBuilder(const BinnedRows& data, const BinEdges& edges, ThreadPool& pool);
  ~HistogramBuilder();

  /// Where a feature's bins start. Its missing values are in the last.
  int64_t start(int64_t feature) const { return starts_[feature]; }

  void build(std::span<const uint32_t> rows, const Gradient* gradients, Histogram& histogram);

 private:
  struct Room;

  void add(std::span<const uint32_t> rows, const Gradient* gradients, int64_t slice, Room& room, Histogram& histogram);

  const BinnedRows& data_;
  ThreadPool& pool_;
  std::vector<int64_t> starts_;    // [features + 1]
  std::vector<Room> rooms_;        // [workers]
  std::vector<std::mutex> locks_;  // for each slice of the features
};

}  // namespace treadle::ml
