// Work on rows is cut where the data's size says, never where the thread count does, so threads change no bit.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "treadle/base/thread_pool.h"

namespace treadle::ml {

/// Calls `work` for each run of `chunk` rows, in any order.
void for_chunks(ThreadPool& pool, int64_t rows, int64_t chunk,
                const std::function<void(int64_t begin, int64_t end)>& work);

/// [width]. `add` adds a run of at most `chunk` rows to `sums`. Runs are added in order within a few shares of the
/// rows, and then the shares in order.
std::vector<double> sum_chunks(ThreadPool& pool, int64_t rows, int64_t chunk, int64_t width,
                               const std::function<void(int64_t begin, int64_t end, std::span<double> sums)>& add);

}  // namespace treadle::ml
