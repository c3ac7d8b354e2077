// What the scheduler knows of a request, and what it decides for a step.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "treadle/engine/scheduling/page_pool.h"

namespace treadle {

using TokenId = int32_t;

/// The sizes of the pools and of a step.
struct Capacity {
  int64_t pages = 0;
  int64_t window = 0;  // the widest of any layer; 0 where none has one
  int64_t window_pages = 0;
  int64_t state_slots = 0;
  int64_t draft_slots = 0;  // how many of those the drafts of one step may take
  int64_t sequences = 0;
  int64_t step_tokens = 0;
  int64_t short_step_tokens = step_tokens;  // while a sequence decodes, or wants the logits of its prompt
  bool whole_sequences = false;  // attention looks both ways: none is cut, and one longer than a step has its own
  bool pads_steps = false;       // to the shapes of buckets.h
  bool grows_ahead = false;      // pools take up to twice the memory that is used, because each growth holds up a step

  /// The first page that a token at this position sees through the window.
  int64_t first_window_page(int64_t position) const {
    return std::max<int64_t>(position - window + 1, 0) / page_tokens;
  }
};

/// The slot with the recurrent state after that many tokens.
struct Snapshot {
  int64_t tokens = 0;
  PageId slot = no_page;
};

struct Sequence {
  std::vector<TokenId> tokens;  // the prompt, then the output
  std::vector<int32_t> types;   // of each token, for an encoder
  int64_t limit = 0;            // the most tokens that will ever be computed
  int64_t most_cached = 0;      // the most tokens that it may take from the prefix cache
  bool keeps_cached = false;    // whether it adds its own
  bool is_prefix = false;       // it only fills the cache, so no place to start but its end is of use
  bool reports_logits = false;  // for each token of its prompt, which takes much memory
  int32_t priority = 0;
  int32_t adapter = -1;  // as in `Batch`
  /// Where the token after `tokens` is still on the device: its row among the last step's results. Otherwise -1.
  int32_t pending_row = -1;
  std::vector<TokenId> draft;  // what may follow `tokens`

  // The rest is the scheduler's.
  std::pair<int64_t, int64_t> rank;  // the lowest is first in line
  bool running = false;
  int64_t preemptions = 0;
  int64_t prompt_end = 0;  // the tokens that it had when it last started
  int64_t computed = 0;    // tokens that are in the pages once the planned steps have run
  int64_t settled = 0;     // those of them that have run, and gave finite logits
  std::vector<PageId> pages;
  std::vector<PageId> window_pages;  // indexed by position too, and no_page behind the window
  std::vector<Snapshot> states;      // by length; the last is at `computed`
  std::vector<int64_t> checkpoints;  // the lengths at which its state should be cached

  int64_t length() const { return std::ssize(tokens) + (pending_row >= 0 ? 1 : 0); }
  /// The tokens that are still to be computed, without the draft.
  int64_t remaining() const { return std::max<int64_t>(std::min(length(), limit) - computed, 0); }
  bool is_checkpoint(int64_t count) const { return std::ranges::find(checkpoints, count) != checkpoints.end(); }
};

/// One sequence's part of a step: its positions from `begin` up to `end`.
struct Chunk {
  Sequence* sequence = nullptr;
  int64_t begin = 0;
  int64_t end = 0;
  int64_t drafted = 0;            // how many of the last positions come from the draft
  PageId state_source = no_page;  // the destinations are the sequence's states at lengths past `begin`

  int64_t size() const { return end - begin; }
};

/// A sequence that starts within a cached page, of whose rest others have need, writes to a copy of it.
struct PageCopy {
  bool windowed = false;
  PageId from = no_page;
  PageId to = no_page;
};

struct Plan {
  std::vector<PageCopy> copies;  // in this order, before the chunks
  std::vector<Chunk> chunks;
};

}  // namespace treadle
