#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "treadle/ml/boosting/bins.h"
#include "treadle/ml/trees/tree.h"

namespace treadle::ml {

/// Which rows go left at a node.
struct BinRule {
  int32_t feature = 0;
  int last_bin = 0;
  int missing_bin = 0;
  bool missing_left = false;
};

/// The rows in each node of a growing tree, from low to high.
class RowGroups {
 public:
  RowGroups(const BinnedRows& data, ThreadPool& pool);

  /// Puts every row in the root.
  void reset();
  std::span<const uint32_t> rows(uint32_t node) const { return nodes_[node]; }
  /// Its children get the next two numbers, as in `Tree::split`.
  void split(uint32_t node, const BinRule& rule);
  /// Adds the value of each row's leaf to `scores`, [rows].
  void add_leaves(const Tree& tree, double* scores) const;

 private:
  const BinnedRows& data_;
  ThreadPool& pool_;
  LargeArray<uint32_t> order_;
  LargeArray<uint32_t> left_;
  LargeArray<uint32_t> right_;
  std::vector<std::span<uint32_t>> nodes_;
};

}  // namespace treadle::ml
