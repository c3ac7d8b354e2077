#pragma once

#include <cstdint>
#include <vector>

#include "treadle/ops/cache/write_cache.h"

namespace treadle {

using PageId = int32_t;

inline int64_t pages_for(int64_t tokens) { return (tokens + page_tokens - 1) / page_tokens; }

/// Which pages of the KV cache are free. A page takes memory when it is first written, so the lowest goes out first.
class PagePool {
 public:
  explicit PagePool(int64_t capacity) : capacity_(capacity) {}

  int64_t capacity() const { return capacity_; }
  int64_t available() const { return capacity_ - untouched_ + std::ssize(returned_); }

  PageId take();
  /// Takes back all but the first `count` of `pages`.
  void shrink(std::vector<PageId>& pages, int64_t count);

 private:
  int64_t capacity_;
  PageId untouched_ = 0;          // no page from this one on has ever been taken
  std::vector<PageId> returned_;  // a heap with the lowest on top
};

}  // namespace treadle
