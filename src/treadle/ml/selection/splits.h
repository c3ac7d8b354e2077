// Rows for training and rows for testing. With the same seed they are the rows that scikit-learn picks.
#pragma once

#include <cstdint>
#include <vector>

#include "treadle/core/tensor.h"

namespace treadle::ml {

/// Row numbers, for `take_rows`.
struct Split {
  std::vector<int64_t> train;
  std::vector<int64_t> test;
};

struct SplitOptions {
  double test_size = 0.25;  // a share of the rows, rounded up
  bool shuffle = true;      // otherwise the last rows test
  bool stratify = false;    // keeps each label's share on both sides, as far as its rows allow
  uint64_t seed = 0;
};

/// `labels` is needed only to stratify.
Split split_rows(int64_t rows, const SplitOptions& options = {}, const Tensor& labels = {});

struct SplitData {
  Tensor x_train;
  Tensor x_test;
  Tensor y_train;  // undefined where `y` is
  Tensor y_test;
};

SplitData take_split(const Tensor& x, const Tensor& y, const Split& split);
SplitData train_test_split(const Tensor& x, const Tensor& y, const SplitOptions& options = {});

struct FoldOptions {
  int folds = 5;
  bool shuffle = false;
  uint64_t seed = 0;
};

/// Each row tests in exactly one fold.
std::vector<Split> k_fold(int64_t rows, const FoldOptions& options = {});
/// Likewise, and each fold has about the same share of each label.
std::vector<Split> stratified_k_fold(const Tensor& labels, const FoldOptions& options = {});

}  // namespace treadle::ml
