// The best threshold on one feature among a node's rows, trying every gap between two values.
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

/// Each value's place among the distinct values of its column. Nodes sort these few bits instead of the values.
class Ranks {
 public:
  Ranks(const Matrix& x, ThreadPool& pool);

  /// [rows]
  const uint32_t* column(int64_t feature) const { return &ranks_[feature * rows_]; }
  /// The rank of a missing value, which is above all others.
  uint32_t missing(int64_t feature) const { return missing_[feature]; }
  /// Whether every rank is 0 or 1, and none is missing.
  bool is_binary(int64_t feature) const { return binary_[feature] != 0; }

 private:
  int64_t rows_;
  LargeArray<uint32_t> ranks_;  // [features, rows]
  std::vector<uint32_t> missing_;
  std::vector<uint8_t> binary_;
};

struct Sample {
  uint32_t row;
  float weight;   // so that sums of them in doubles are exact
  double target;  // a value, or a class's number
};

enum class Impurity { gini, entropy, variance };

struct NodeSummary {
  double weight = 0;
  std::vector<double> totals;  // each class's weight, or the weighted sum of the values
  bool pure = true;
};

struct ExactSplit {
  double gain = -1;  // the fall in weight times impurity; negative if there is no split
  int32_t feature = 0;
  uint32_t below = 0;  // the rows on either side of the threshold
  uint32_t above = 0;  // its value is missing if the split only sets the missing values apart
  bool missing_left = false;
  bool varies = false;  // whether the feature has two values here
};

/// The least that each side of a split must have.
struct LeastLeaf {
  int64_t samples = 1;
  double weight = 0;
};

/// One thread's room for searching.
class ExactSplitter {
 public:
  ExactSplitter(const Ranks& ranks, Impurity impurity, LeastLeaf least)
      : ranks_(ranks), impurity_(impurity), least_(least) {}

  ExactSplit find(std::span<const Sample> samples, const NodeSummary& node, int32_t feature);

 private:
  ExactSplit find_binary(std::span<const Sample> samples, const NodeSummary& node, int32_t feature);

  const Ranks& ranks_;
  Impurity impurity_;
  LeastLeaf least_;
  std::vector<uint64_t> keys_;  // a rank above a sample's place
  std::vector<uint64_t> spare_;
  std::vector<double> left_;  // [classes]
};

}  // namespace treadle::ml
