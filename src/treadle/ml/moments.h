// Means, variances and covariances, each in one pass over the rows. Overflow is an error that begins with `owner`.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "treadle/base/thread_pool.h"
#include "treadle/ml/matrix.h"

namespace treadle::ml {

/// Each is [groups, columns]. NaN counts for nothing, and where there is no value all three are 0.
struct Moments {
  std::vector<double> counts;
  std::vector<double> means;
  std::vector<double> variances;  // divided by the count; exactly 0 for a constant column
};

/// `groups` gives each row's group, below `count`. Without it there is one.
Moments column_moments(const Matrix& x, ThreadPool& pool, std::string_view owner, std::span<const int32_t> groups = {},
                       int64_t count = 1);

/// Of the columns of x, and then y if there is one.
struct Scatter {
  int64_t width = 0;
  std::vector<double> means;
  std::vector<double> products;  // [width, width]: sums of products of the distances from the means
};

/// With `precision` f32, which x must then be, products are summed in f32 over 256 rows at a time.
Scatter scatter_of(const Matrix& x, std::span<const double> y, DType precision, ThreadPool& pool,
                   std::string_view owner);

}  // namespace treadle::ml
