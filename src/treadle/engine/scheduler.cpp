#include "treadle/engine/scheduler.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"

namespace treadle {

void Scheduler::add(Sequence& sequence) {
  if (pages_for(sequence.limit) > pool_.capacity()) {
    fail(ErrorKind::limit, "A sequence of {} tokens can never fit in a KV cache of {}.", with_commas(sequence.limit),
         with_commas(pool_.capacity() * page_tokens));
  }
  waiting_.push_back(&sequence);
}

void Scheduler::remove(Sequence& sequence, bool keep_cached) {
  std::erase(waiting_, &sequence);
  if (std::erase(running_, &sequence) == 0) return;
  promised_pages_ -= pages_for(sequence.limit);
  const int64_t kept = keep_cached ? sequence.computed : 0;
  pool_.shrink(sequence.pages, pages_for(kept));
  cache_.add(std::span(sequence.tokens).first(kept), std::exchange(sequence.pages, {}));
}

// A sequence starts only in a step that had tokens to spare. So all but the newest are decoding, one token each, and
// the budget always reaches the newest.
std::vector<Chunk> Scheduler::plan() {
  std::vector<Chunk> chunks;
  int64_t budget = step_tokens_;
  while (budget > 0 && (chunks.size() < running_.size() || start_next())) {
    Sequence& sequence = *running_[chunks.size()];
    const int64_t count = std::min(std::ssize(sequence.tokens) - sequence.computed, budget);
    grow(sequence, sequence.computed + count);
    chunks.push_back({.sequence = &sequence, .begin = sequence.computed, .end = sequence.computed + count});
    budget -= count;
  }
  return chunks;
}

bool Scheduler::start_next() {
  if (waiting_.empty() || promised_pages_ + pages_for(waiting_.front()->limit) > pool_.capacity()) return false;
  Sequence& sequence = *running_.emplace_back(waiting_.front());
  waiting_.pop_front();
  promised_pages_ += pages_for(sequence.limit);
  if (sequence.may_start_cached) {
    // The last token is always computed, for its logits.
    PrefixCache::Match match = cache_.take(std::span(sequence.tokens).first(sequence.tokens.size() - 1), pool_);
    sequence.cached = match.tokens;
    sequence.computed = match.tokens;
    sequence.pages = std::move(match.pages);
  }
  return true;
}

void Scheduler::grow(Sequence& sequence, int64_t tokens) {
  while (std::ssize(sequence.pages) < pages_for(tokens)) {
    if (pool_.available() == 0) cache_.evict_page(pool_);
    sequence.pages.push_back(pool_.take());
  }
}

}  // namespace treadle
