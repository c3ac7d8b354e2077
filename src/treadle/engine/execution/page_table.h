#pragma once

#include <vector>

#include "treadle/engine/scheduling/page_pool.h"

namespace treadle {

/// The pages of each sequence of a step, on the device. Its rows are as wide as the context, so only what has changed
/// is uploaded: in most decode steps, nothing.
class PageTable {
 public:
  PageTable(int64_t rows, int64_t pages, Backend& backend);

  /// i32 [count, pages]
  Tensor rows(int64_t count) const { return table_.slice(0, 0, count); }
  void set(int64_t row, const std::vector<PageId>& pages);

 private:
  Tensor table_;
  std::vector<std::vector<PageId>> loaded_;  // what each row holds before its zeros
};

}  // namespace treadle
