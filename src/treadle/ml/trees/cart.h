// Grows one classification or regression tree from exact splits.
#pragma once

#include <cstdint>
#include <vector>

#include "treadle/ml/trees/exact_split.h"
#include "treadle/ml/trees/tree.h"

namespace treadle::ml {

struct CartSettings {
  Impurity impurity;
  int64_t classes;  // 0 to regress
  int64_t max_depth;
  int64_t min_samples_split;
  int64_t min_samples_leaf;
  double min_weight_fraction_leaf;
  int64_t max_features;
  int64_t max_leaf_nodes;
  double min_impurity_decrease;
};

struct GrownTree {
  Tree tree;                  // a leaf holds each class's share, or the mean
  std::vector<double> gains;  // [features]
};

/// `pool`, if there is one, shares out the features of large nodes. The tree is the same without it.
GrownTree grow_cart(const Matrix& x, const Ranks& ranks, std::vector<Sample> samples, const CartSettings& settings,
                    uint64_t seed, ThreadPool* pool);

}  // namespace treadle::ml
