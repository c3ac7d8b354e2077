#include "treadle/engine/scheduling/allocator.h"

#include <algorithm>
#include <array>
#include <utility>

namespace treadle {
namespace {

// How far before the end of a prompt its recurrent state is cached: for the same prompt again, for a template that
// rewrites the opening of the answer, and for an edit of the last message.
constexpr std::array<int64_t, 3> checkpoint_distances = {1, 16, 512};

/// How many of the whole pages of a match are shared at no cost to the pool.
int64_t count_used(const PagePool& pool, const std::vector<PageId>& pages, int64_t tokens) {
  return std::count_if(pages.begin(), pages.begin() + tokens / page_tokens,
                       [&](PageId page) { return page != no_page && pool.is_used(page); });
}

/// Uses the pages of a match. A partial one that the sequence may not write in is removed and returned instead.
PageId adopt(PagePool& pool, std::vector<PageId>& pages, bool is_partial, bool ends_page) {
  PageId source = no_page;
  if (is_partial && !pages.empty() && (!ends_page || pool.is_shared(pages.back()))) {
    source = pages.back();
    pages.pop_back();
  }
  for (const PageId page : pages) {
    if (page != no_page) pool.use(page);
  }
  return source;
}

void shrink(PagePool& pool, std::vector<PageId>& pages, int64_t count) {
  for (; std::ssize(pages) > count; pages.pop_back()) {
    if (pages.back() != no_page) pool.release(pages.back());
  }
}

template <class Condition>
void release_states(PagePool& pool, std::vector<Snapshot>& states, Condition condition) {
  std::erase_if(states, [&](const Snapshot& state) {
    if (!condition(state.tokens)) return false;
    pool.release(state.slot);
    return true;
  });
}

}  // namespace

Allocator::Allocator(const Capacity& capacity)
    : capacity_(capacity),
      pools_{PagePool(capacity.pages), PagePool(capacity.window_pages), PagePool(capacity.state_slots)},
      cache_(capacity_, pools_) {}

PrefixCache::Match Allocator::find(const Sequence& sequence) {
  // The last token is always computed, for its logits.
  return cache_.find(std::span(sequence.tokens).first(std::min(sequence.most_cached, std::ssize(sequence.tokens) - 1)),
                     sequence.adapter);
}

bool Allocator::can_start(const Sequence& sequence, const PrefixCache::Match& match, int64_t chunk_tokens,
                          int64_t promised_pages) const {
  const int64_t pages = pages_for(sequence.length()) - count_used(pools_.pages, match.pages, match.tokens);
  if (pages + promised_pages > pools_.pages.available()) return false;
  if (capacity_.window > 0) {
    const int64_t end = std::min(sequence.length(), match.tokens + chunk_tokens);
    const int64_t shared = count_used(pools_.window_pages, match.window_pages, match.tokens);
    if (pages_for(end) - capacity_.first_window_page(match.tokens) - shared > pools_.window_pages.available()) {
      return false;
    }
  }
  return capacity_.state_slots == 0 || pools_.states.available() >= (match.state == no_page ? 1 : 2);
}

void Allocator::start(Sequence& sequence, PrefixCache::Match match, std::vector<PageCopy>& copies) {
  sequence.prompt_end = sequence.length();
  sequence.computed = sequence.settled = match.tokens;
  if (match.state != no_page) {
    pools_.states.use(match.state);
    sequence.states = {{.tokens = match.tokens, .slot = match.state}};
  }
  if (capacity_.state_slots > 0 && sequence.keeps_cached && !sequence.is_prefix) {
    sequence.checkpoints = {match.common_tokens};  // where one prompt has parted from another, a third may too
    for (const int64_t distance : checkpoint_distances) sequence.checkpoints.push_back(sequence.length() - distance);
  }

  sequence.pages = std::move(match.pages);
  sequence.window_pages = std::move(match.window_pages);
  const bool is_partial = match.tokens % page_tokens != 0;
  const PageId source = adopt(pools_.pages, sequence.pages, is_partial, match.ends_page);
  const PageId window_source = adopt(pools_.window_pages, sequence.window_pages, is_partial, match.ends_window_page);
  // The source of a copy need not be held: copies run in order, and before anything else is written.
  if (source != no_page) copies.push_back({.from = source, .to = sequence.pages.emplace_back(cache_.take_page())});
  if (window_source != no_page) {
    const PageId page = sequence.window_pages.emplace_back(cache_.take_window_page());
    copies.push_back({.windowed = true, .from = window_source, .to = page});
  }
}

void Allocator::slide_window(Sequence& sequence) {
  if (capacity_.window == 0) return;
  std::vector<PageId>& pages = sequence.window_pages;
  const int64_t first = capacity_.first_window_page(std::min(sequence.computed, sequence.length()));
  for (int64_t index = first - 1; index >= 0 && pages[index] != no_page; --index) {
    pools_.window_pages.release(std::exchange(pages[index], no_page));
  }
}

bool Allocator::has_pages(const Sequence& sequence, int64_t end) const {
  const int64_t count = pages_for(end) - std::ssize(sequence.pages);
  return count <= pools_.pages.available() && (capacity_.window == 0 || count <= pools_.window_pages.available());
}

void Allocator::add_pages(Sequence& sequence, int64_t end) {
  while (std::ssize(sequence.pages) < pages_for(end)) {
    sequence.pages.push_back(cache_.take_page());
    if (capacity_.window > 0) sequence.window_pages.push_back(cache_.take_window_page());
  }
}

bool Allocator::grow(Sequence& sequence, int64_t end) {
  std::vector<Snapshot>& states = sequence.states;
  const bool is_unsaved = sequence.settled < sequence.computed && sequence.is_checkpoint(sequence.computed);
  const bool in_place = !states.empty() && !pools_.states.is_shared(states.back().slot) && !is_unsaved;
  const bool needs_slot = capacity_.state_slots > 0 && !in_place;
  if (!has_pages(sequence, end) || (needs_slot && pools_.states.available() == 0)) return false;
  add_pages(sequence, end);
  if (needs_slot) states.push_back({.slot = cache_.take_state()});
  if (!states.empty()) states.back().tokens = end;
  sequence.computed = end;
  return true;
}

bool Allocator::grow_tentatively(Chunk& chunk) {
  Sequence& sequence = *chunk.sequence;
  const bool has_state = capacity_.state_slots > 0;
  if (!has_pages(sequence, chunk.end + 1) || (has_state && pools_.states.available() == 0)) return false;
  add_pages(sequence, chunk.end + 1);
  if (has_state) {
    Snapshot next = {.tokens = chunk.end + 1, .slot = cache_.take_state()};
    // Only the last token of a chunk may overwrite its source.
    if (chunk.size() > 0) std::swap(next.slot, sequence.states.back().slot);
    sequence.states.push_back(next);
  }
  sequence.computed = ++chunk.end;
  ++chunk.drafted;
  return true;
}

void Allocator::add_checkpoints(const Chunk& chunk) {
  std::vector<Snapshot>& states = chunk.sequence->states;
  for (const int64_t tokens : chunk.sequence->checkpoints) {
    if (tokens <= chunk.begin || tokens >= chunk.end || pools_.states.available() == 0) continue;
    const auto next = std::ranges::lower_bound(states, tokens, {}, &Snapshot::tokens);
    if (next->tokens != tokens) states.insert(next, {.tokens = tokens, .slot = cache_.take_state()});
  }
}

void Allocator::rewind(Sequence& sequence, int64_t count) {
  sequence.computed = count;
  shrink(pools_.pages, sequence.pages, pages_for(count));
  shrink(pools_.window_pages, sequence.window_pages, pages_for(count));
  release_states(pools_.states, sequence.states, [&](int64_t tokens) { return tokens > count; });
}

void Allocator::settle(Sequence& sequence, int64_t count) {
  const bool is_prompt = sequence.settled < sequence.prompt_end;
  if (is_prompt && sequence.keeps_cached && !sequence.is_prefix) publish(sequence, count, false);
  sequence.settled = count;
  release_states(pools_.states, sequence.states, [&](int64_t tokens) { return tokens < count; });
}

void Allocator::release(Sequence& sequence, bool keep) {
  // A value that is not finite can spoil the earlier tokens of its chunk, but a chunk of one token has none.
  const bool one_ahead = sequence.computed == sequence.settled + 1 && sequence.computed <= std::ssize(sequence.tokens);
  if (sequence.is_prefix && sequence.computed == sequence.settled) slide_window(sequence);
  if (keep && sequence.keeps_cached) publish(sequence, one_ahead ? sequence.computed : sequence.settled, true);
  rewind(sequence, 0);
  sequence.settled = 0;
  sequence.checkpoints.clear();
}

void Allocator::publish(const Sequence& sequence, int64_t count, bool with_last_state) {
  std::vector<Snapshot> states;
  for (const Snapshot& state : sequence.states) {
    const bool is_wanted = sequence.is_checkpoint(state.tokens) || (with_last_state && state.tokens == count);
    if (is_wanted && state.tokens <= count) states.push_back(state);
  }
  cache_.add(sequence, count, states);
}

}  // namespace treadle
