#pragma once

#include <cstdint>
#include <vector>

#include "treadle/ops/cache/write_cache.h"

namespace treadle {

/// A page of the KV cache, or a slot of recurrent state.
using PageId = int32_t;
inline constexpr PageId no_page = -1;

inline int64_t pages_for(int64_t tokens) { return (tokens + page_tokens - 1) / page_tokens; }

/// Who holds the pages of one pool: sequences use them, and the prefix cache keeps them. A page takes memory when it is
/// first written, so the lowest goes out first.
class PagePool {
 public:
  explicit PagePool(int64_t capacity) : capacity_(capacity) {}

  int64_t capacity() const { return capacity_; }
  int64_t used() const { return used_; }
  int64_t free() const { return capacity_ - touched() + std::ssize(returned_); }
  /// Those that are kept and not used.
  int64_t cached() const { return available() - free(); }
  /// Those that are free, or would be if the prefix cache gave them up.
  int64_t available() const { return capacity_ - used_; }
  /// No page from this one on has ever been taken.
  int64_t touched() const { return std::ssize(holders_); }

  bool is_used(PageId page) const { return holders_[page].users > 0; }
  bool is_shared(PageId page) const { return holders_[page].users + holders_[page].keepers > 1; }

  /// A free page, with one user.
  PageId take();
  void use(PageId page);
  void release(PageId page);
  void keep(PageId page) { ++holders_[page].keepers; }
  void forget(PageId page);

 private:
  struct Holders {
    int32_t users = 0;
    int32_t keepers = 0;
  };

  void free_if_unheld(PageId page);

  int64_t capacity_;
  int64_t used_ = 0;
  std::vector<Holders> holders_;
  std::vector<PageId> returned_;  // a heap with the lowest on top
};

/// A pool that the model does not need has no capacity.
struct Pools {
  PagePool pages;
  PagePool window_pages;
  PagePool states;
};

}  // namespace treadle
