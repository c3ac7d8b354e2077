#include "treadle/engine/page_pool.h"

#include <algorithm>
#include <functional>

#include "treadle/base/format.h"

namespace treadle {

PageId PagePool::take() {
  if (available() == 0) fail(ErrorKind::limit, "All {} pages of the KV cache are in use.", capacity_);
  if (returned_.empty()) return untouched_++;
  std::ranges::pop_heap(returned_, std::greater());
  const PageId page = returned_.back();
  returned_.pop_back();
  return page;
}

void PagePool::shrink(std::vector<PageId>& pages, int64_t count) {
  for (; std::ssize(pages) > count; pages.pop_back()) {
    returned_.push_back(pages.back());
    std::ranges::push_heap(returned_, std::greater());
  }
}

}  // namespace treadle
