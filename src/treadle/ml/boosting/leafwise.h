#pragma once

#include <cstdint>
#include <vector>

#include "treadle/ml/boosting.h"
#include "treadle/ml/boosting/row_groups.h"
#include "treadle/ml/boosting/scores.h"
#include "treadle/ml/trees/draws.h"

namespace treadle::ml {

/// Grows trees from histograms, always splitting the leaf that gains most.
class LeafwiseGrower {
 public:
  LeafwiseGrower(const BinnedRows& data, const BinEdges& edges, const BoostingOptions& options, uint64_t seed,
                 ThreadPool& pool);

  /// A leaf's value is a Newton step times the learning rate. Each split's gain is added to `gains`, [features].
  Tree grow(const Gradient* gradients, GradientUnits units, std::vector<double>& gains);

  /// Of the last tree.
  const RowGroups& groups() const { return groups_; }
  /// Sends other rows down the last tree.
  void replay(RowGroups& others) const;

 private:
  struct Split {
    double gain = 0;
    BinRule rule;
    GradientSum left;
  };
  struct Leaf {
    uint32_t node;
    int depth;
    GradientSum sum;
    Histogram histogram;
    Split split;
  };

  double curvature(const GradientSum& sum) const;
  bool may_split(const Leaf& leaf) const;
  Split best_split(const Leaf& leaf, int32_t feature) const;
  void consider(Leaf leaf);
  void divide(Leaf parent, bool is_last, Tree& tree);
  Histogram histogram_of(uint32_t node);

  const BinEdges& edges_;
  const BoostingOptions& options_;
  ThreadPool& pool_;
  Draws draws_;
  HistogramBuilder builder_;
  RowGroups groups_;
  std::vector<int32_t> features_;
  std::vector<Histogram> spare_histograms_;

  // Of the tree in hand.
  const Gradient* gradients_ = nullptr;
  GradientUnits units_{};
  std::vector<Leaf> open_;
  std::vector<GradientSum> sums_;  // [nodes]
  std::vector<std::pair<uint32_t, BinRule>> history_;
};

}  // namespace treadle::ml
