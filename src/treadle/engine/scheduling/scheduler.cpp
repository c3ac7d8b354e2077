#include "treadle/engine/scheduling/scheduler.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/engine/scheduling/buckets.h"

namespace treadle {
namespace {

void insert_in_line(std::vector<Sequence*>& line, Sequence& sequence) {
  line.insert(std::ranges::lower_bound(line, sequence.rank, {}, &Sequence::rank), &sequence);
}

Chunk empty_chunk(Sequence& sequence) {
  return {.sequence = &sequence,
          .begin = sequence.computed,
          .end = sequence.computed,
          .state_source = sequence.states.empty() ? no_page : sequence.states.back().slot};
}

}  // namespace

void Scheduler::add(Sequence& sequence) {
  if (pages_for(sequence.limit) > capacity().pages) {
    fail(ErrorKind::limit, "A sequence of {} tokens can never fit in a KV cache of {}.", with_commas(sequence.limit),
         with_commas(capacity().pages * page_tokens));
  }
  sequence.rank = {steps_ - sequence.priority * steps_per_priority, arrivals_++};
  insert_in_line(waiting_, sequence);
}

void Scheduler::remove(Sequence& sequence, bool keep_cached) {
  std::erase(sequence.running ? running_ : waiting_, &sequence);
  if (sequence.running) allocator_.release(sequence, keep_cached);
  sequence.running = false;
}

/// How many tokens the next step has for prompts.
int64_t Scheduler::prompt_budget() const {
  const int64_t decoding = std::ranges::count(running_, 1, &Sequence::remaining);
  const bool is_short = decoding > 0 || std::ranges::any_of(running_, &Sequence::reports_logits) ||
                        std::ranges::any_of(waiting_, &Sequence::reports_logits);
  const int64_t tokens = is_short ? capacity().short_step_tokens : capacity().step_tokens;
  // A full step would otherwise be padded to the next size, unless it is so small that it has nothing to spare.
  const int64_t padded =
      capacity().pads_steps ? padded_sequences(tokens, running() + waiting(), capacity().sequences) : 0;
  return tokens - std::max(decoding, 4 * padded <= tokens ? padded : 0);
}

Plan Scheduler::plan() {
  ++steps_;
  for (Sequence* sequence : running_) allocator_.slide_window(*sequence);
  int64_t budget = prompt_budget();

  Plan plan;
  const int64_t earlier_preemptions = preemptions_;
  bool is_blocked = false;
  for (size_t at = 0;; ++at) {
    bool starts = !is_blocked && preemptions_ == earlier_preemptions && !waiting_.empty() &&
                  (at == running_.size() || waiting_.front()->rank < running_[at]->rank);
    if (starts) {
      starts = try_to_start(*waiting_.front(), budget, plan);
      is_blocked = !starts;
    }
    if (at == running_.size()) break;

    Sequence& sequence = *running_[at];
    const bool decodes = !starts && sequence.remaining() == 1;
    Chunk chunk = empty_chunk(sequence);
    chunk.end += decodes || capacity().whole_sequences ? sequence.remaining() : std::min(sequence.remaining(), budget);
    if (chunk.size() == 0) continue;
    if (!make_room(chunk)) {
      is_blocked = true;
      continue;
    }
    if (!decodes) budget -= chunk.size();
    plan.chunks.push_back(chunk);
  }
  for (const Chunk& chunk : plan.chunks) allocator_.add_checkpoints(chunk);
  return plan;
}

bool Scheduler::make_room(const Chunk& chunk) {
  while (!allocator_.grow(*chunk.sequence, chunk.end)) {
    if (!preempt_behind(*chunk.sequence)) return false;
  }
  return true;
}

bool Scheduler::try_to_start(Sequence& sequence, int64_t budget, Plan& plan) {
  const bool must_fit = capacity().whole_sequences && !plan.chunks.empty();
  if (budget < (must_fit ? sequence.length() : 1)) return false;
  for (;;) {
    if (running() < capacity().sequences) {
      PrefixCache::Match match = allocator_.find(sequence);
      if (awaits_twin(sequence, match.tokens)) return false;
      if (allocator_.can_start(sequence, match, budget, promised_pages())) {
        allocator_.start(sequence, std::move(match), plan.copies);
        break;
      }
    }
    if (!preempt_behind(sequence)) return false;
  }
  std::erase(waiting_, &sequence);
  insert_in_line(running_, sequence);
  sequence.running = true;
  return true;
}

/// Whether one ahead in line is about to cache much more of this sequence's prompt.
bool Scheduler::awaits_twin(const Sequence& sequence, int64_t cached) const {
  return std::ranges::any_of(running_, [&](const Sequence* other) {
    if (other->rank > sequence.rank || !other->keeps_cached || other->settled >= other->prompt_end) return false;
    if (other->adapter != sequence.adapter) return false;
    const int64_t common = std::ranges::mismatch(sequence.tokens, other->tokens).in1 - sequence.tokens.begin();
    return other->settled < common && std::min(common, sequence.most_cached) >= cached + page_tokens;
  });
}

/// What the running sequences need for the tokens that they have, and for a page's worth more.
int64_t Scheduler::promised_pages() const {
  int64_t pages = 0;
  for (const Sequence* sequence : running_) {
    pages += pages_for(std::min(sequence->length() + page_tokens, sequence->limit)) - std::ssize(sequence->pages);
  }
  return pages;
}

bool Scheduler::preempt_behind(const Sequence& sequence) {
  if (running_.empty() || running_.back()->rank <= sequence.rank) return false;
  Sequence& last = *running_.back();
  remove(last, true);
  last.draft.clear();
  insert_in_line(waiting_, last);
  ++last.preemptions;
  ++preemptions_;
  return true;
}

void Scheduler::add_draft(Plan& plan, Sequence& sequence) {
  if (!sequence.running || sequence.computed < sequence.length()) return;
  int64_t room = capacity().short_step_tokens;
  int64_t slots = capacity().draft_slots;
  for (const Chunk& chunk : plan.chunks) {
    room -= chunk.size();
    slots -= chunk.drafted;
  }
  if (capacity().state_slots > 0) room = std::min(room, slots);
  const int64_t end =
      std::min({sequence.length() + std::ssize(sequence.draft), sequence.limit, sequence.computed + room});

  auto chunk = std::ranges::find(plan.chunks, &sequence, &Chunk::sequence);
  if (chunk == plan.chunks.end()) chunk = plan.chunks.insert(chunk, empty_chunk(sequence));
  while (chunk->end < end && allocator_.grow_tentatively(*chunk)) {
  }
  if (chunk->size() == 0) plan.chunks.erase(chunk);
}

void Scheduler::settle(Sequence& sequence, int64_t count) {
  if (!sequence.running) return;  // it was preempted while the step ran
  if (!sequence.draft.empty()) allocator_.rewind(sequence, count);
  sequence.draft.clear();
  allocator_.settle(sequence, count);
}

}  // namespace treadle
