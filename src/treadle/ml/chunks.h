// Work on rows is cut where the data's size says, never where the thread count does, so threads change no bit.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "treadle/base/thread_pool.h"
#include "treadle/ml/matrix.h"

namespace treadle::ml {

/// Calls `work` for each run of `chunk` rows, in any order.
void for_chunks(ThreadPool& pool, int64_t rows, int64_t chunk,
                const std::function<void(int64_t begin, int64_t end)>& work);

/// [width]. `add` adds a run of at most `chunk` rows to `sums`. Runs are added in order within a few shares of the
/// rows, and then the shares in order.
std::vector<double> sum_chunks(ThreadPool& pool, int64_t rows, int64_t chunk, int64_t width,
                               const std::function<void(int64_t begin, int64_t end, std::span<double> sums)>& add);

/// Calls `work` in order with the rows from `begin` to `end` as f64, in blocks that fit the first cache. A block has a
/// multiple of 16 rows, unless it is the last, and at most 256.
void for_blocks(const Matrix& x, int64_t begin, int64_t end,
                const std::function<void(const double* block, int64_t first, int64_t rows)>& work);

/// Whether no value is infinite, and none NaN unless that is allowed.
bool all_finite(const Matrix& x, bool allow_nan, ThreadPool& pool);

}  // namespace treadle::ml
