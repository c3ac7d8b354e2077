#pragma once

#include <cstdint>
#include <vector>

#include "treadle/ml/large_array.h"
#include "treadle/ml/svm/kernel.h"

namespace treadle {
class ThreadPool;
}

namespace treadle::ml {

/// The rows of a kernel matrix that were used last, within a budget of memory.
class KernelCache {
 public:
  /// It holds two rows however few the `bytes`. `pool`, if there is one, shares the computing of long rows.
  KernelCache(const KernelFunction& function, std::vector<const double*> points, int64_t bytes, ThreadPool* pool);

  /// [points, padded to whole panels]. It lasts until two other rows have been asked for.
  const float* row(int64_t point);

  /// Forgets all points but these, which rise. They are numbered afresh, and their rows stay.
  void keep(const std::vector<int64_t>& kept);

 private:
  struct Slot {
    int64_t point;
    int64_t last_use;
  };

  KernelFunction function_;
  ThreadPool* pool_;
  std::vector<const double*> points_;
  KernelPoints packed_;
  int64_t capacity_;  // in floats
  LargeArray<float> rows_;
  std::vector<Slot> slots_;
  std::vector<int64_t> slot_of_;  // [points], or -1
  int64_t uses_ = 0;
};

}  // namespace treadle::ml
