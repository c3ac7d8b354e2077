#include "treadle/engine/execution/page_table.h"

#include <algorithm>

namespace treadle {

PageTable::PageTable(int64_t rows, int64_t pages, Backend& backend)
    : table_(Tensor::zeros({{rows, pages}, DType::i32}, backend)), loaded_(rows) {}

void PageTable::set(int64_t row, const std::vector<PageId>& pages) {
  std::vector<PageId>& loaded = loaded_[row];
  if (loaded == pages) return;
  const int64_t first = std::ranges::mismatch(loaded, pages).in1 - loaded.begin();
  const int64_t end = std::max(std::ssize(loaded), std::ssize(pages));
  std::vector<int32_t> entries(end - first);
  for (int64_t index = first; index < std::ssize(pages); ++index) entries[index - first] = std::max(pages[index], 0);
  table_.slice(0, row, row + 1).slice(1, first, end).write(entries);
  loaded = pages;
}

}  // namespace treadle
