#include "treadle/engine/prefix_cache.h"

#include <algorithm>
#include <utility>

namespace treadle {

void PrefixCache::add(std::span<const TokenId> tokens, std::vector<PageId> pages) {
  if (!tokens.empty()) entries_.push_back({{tokens.begin(), tokens.end()}, std::move(pages)});
}

PrefixCache::Match PrefixCache::take(std::span<const TokenId> tokens, PagePool& pool) {
  Match match;
  auto best = entries_.end();
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    const int64_t shared = std::ranges::mismatch(tokens, entry->tokens).in1 - tokens.begin();
    if (shared <= match.tokens) continue;
    match.tokens = shared;
    best = entry;
  }
  if (best == entries_.end()) return match;
  match.pages = std::move(best->pages);
  entries_.erase(best);
  pool.shrink(match.pages, pages_for(match.tokens));
  return match;
}

void PrefixCache::evict_page(PagePool& pool) {
  if (entries_.empty()) return;
  Entry& oldest = entries_.front();
  pool.shrink(oldest.pages, std::ssize(oldest.pages) - 1);
  oldest.tokens.resize(oldest.pages.size() * page_tokens);
  if (oldest.pages.empty()) entries_.pop_front();
}

int64_t PrefixCache::pages() const {
  int64_t count = 0;
  for (const Entry& entry : entries_) count += std::ssize(entry.pages);
  return count;
}

}  // namespace treadle
