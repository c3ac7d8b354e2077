#include "treadle/engine/scheduling/page_pool.h"

#include <algorithm>
#include <functional>

#include "treadle/base/format.h"

namespace treadle {

PageId PagePool::take() {
  if (free() == 0) fail(ErrorKind::limit, "All {} pages of the KV cache are in use.", capacity_);
  auto page = static_cast<PageId>(touched());
  if (returned_.empty()) {
    holders_.emplace_back();
  } else {
    std::ranges::pop_heap(returned_, std::greater());
    page = returned_.back();
    returned_.pop_back();
  }
  use(page);
  return page;
}

void PagePool::use(PageId page) {
  if (holders_[page].users++ == 0) ++used_;
}

void PagePool::release(PageId page) {
  if (--holders_[page].users == 0) --used_;
  free_if_unheld(page);
}

void PagePool::forget(PageId page) {
  --holders_[page].keepers;
  free_if_unheld(page);
}

void PagePool::free_if_unheld(PageId page) {
  if (holders_[page].users + holders_[page].keepers > 0) return;
  returned_.push_back(page);
  std::ranges::push_heap(returned_, std::greater());
}

}  // namespace treadle
