#pragma once

#include <list>
#include <span>
#include <vector>

#include "treadle/engine/page_pool.h"
#include "treadle/text/tokenizer.h"

namespace treadle {

/// The pages of sequences that have ended, kept until a prompt that begins the same way takes them over or the pool
/// runs short. A page has one owner at a time.
class PrefixCache {
 public:
  struct Match {
    int64_t tokens = 0;
    std::vector<PageId> pages;  // those that hold the tokens
  };

  /// `pages` are exactly those that hold `tokens`.
  void add(std::span<const TokenId> tokens, std::vector<PageId> pages);
  /// Removes the sequence that shares most with the beginning of `tokens`. Its later pages go back to the pool.
  Match take(std::span<const TokenId> tokens, PagePool& pool);
  /// Gives the pool the last page of the oldest sequence, if there is one.
  void evict_page(PagePool& pool);

  int64_t pages() const;

 private:
  struct Entry {
    std::vector<TokenId> tokens;
    std::vector<PageId> pages;
  };

  std::list<Entry> entries_;  // the oldest first
};

}  // namespace treadle
