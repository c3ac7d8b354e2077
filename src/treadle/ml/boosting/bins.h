// Boosting sees each value only as one of at most 256 bins of its feature.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "treadle/ml/large_array.h"
#include "treadle/ml/matrix.h"

namespace treadle {
class ThreadPool;
}

namespace treadle::ml {

/// For each feature, the highest value of each bin. The last is the largest double, and the bin after it holds the
/// missing values.
using BinEdges = std::vector<std::vector<double>>;

/// Halfway between the values in these rows, or at quantiles where there are more than `max_bins` of them.
BinEdges find_bin_edges(const Matrix& x, std::span<const uint32_t> rows, int max_bins, ThreadPool& pool);

/// The bins of some rows, kept both ways: histograms read rows, and splits read a column.
struct BinnedRows {
  static constexpr int64_t word = 4;  // features that a histogram reads at once

  BinnedRows(const Matrix& x, std::span<const uint32_t> chosen, const BinEdges& edges, ThreadPool& pool);

  int64_t rows;
  int64_t stride;                 // the features, rounded up to whole words
  LargeArray<uint8_t> by_row;     // [rows, stride]
  LargeArray<uint8_t> by_column;  // [features, rows]
};

}  // namespace treadle::ml
