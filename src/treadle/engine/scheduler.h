// Decides which tokens each step computes, and in which pages. It holds no tensors.
#pragma once

#include <deque>
#include <vector>

#include "treadle/engine/page_pool.h"
#include "treadle/engine/prefix_cache.h"

namespace treadle {

struct Sequence {
  std::vector<TokenId> tokens;  // the prompt, then the output
  int64_t limit = 0;            // the most tokens that will ever be computed
  bool may_start_cached = true;

  int64_t cached = 0;    // tokens that it took from the prefix cache
  int64_t computed = 0;  // tokens whose keys and values are in the pages; the owner adds each chunk once it has run
  std::vector<PageId> pages;
};

/// One sequence's part of a step: its positions from `begin` up to `end`.
struct Chunk {
  Sequence* sequence = nullptr;
  int64_t begin = 0;
  int64_t end = 0;
};

/// First come, first served. A sequence starts once the pool can promise it pages up to its limit, so a running one
/// never waits and nothing can deadlock. It takes those pages only as it reaches them.
class Scheduler {
 public:
  Scheduler(int64_t pages, int64_t step_tokens) : pool_(pages), step_tokens_(step_tokens) {}

  /// The sequence must stay where it is until it is removed.
  void add(Sequence& sequence);
  /// Its computed tokens go to the prefix cache with `keep_cached`, and its other pages to the pool.
  void remove(Sequence& sequence, bool keep_cached);

  /// A chunk of every running sequence, and of as many waiting ones as there is room for. Empty only when idle.
  std::vector<Chunk> plan();

  int64_t free_pages() const { return pool_.available(); }
  int64_t cached_pages() const { return cache_.pages(); }

 private:
  bool start_next();
  void grow(Sequence& sequence, int64_t tokens);

  PagePool pool_;
  PrefixCache cache_;
  int64_t step_tokens_;
  int64_t promised_pages_ = 0;
  std::deque<Sequence*> waiting_;
  std::vector<Sequence*> running_;  // the oldest first
};

}  // namespace treadle
