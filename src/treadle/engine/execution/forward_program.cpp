#include "treadle/engine/execution/forward_program.h"

#include <algorithm>
#include <numeric>

#include "treadle/core/transfer.h"
#include "treadle/ops/index/put.h"

namespace treadle {
namespace {

int32_t slot_in(PageId page, int64_t position) {
  return static_cast<int32_t>(int64_t{page} * page_tokens + position % page_tokens);
}

int32_t slot_of(const std::vector<PageId>& pages, int64_t position) {
  return slot_in(pages[position / page_tokens], position);
}

/// Puts a value that a capture has not placed yet at the start of `arena`, which grows if it must.
Tensor placed_in(Arena& arena, Tensor value) {
  Storage& storage = *value.storage();
  if (storage.buffer) return value;
  if (!arena.buffer || arena.buffer->size() < storage.size) arena.buffer = value.backend().allocate(storage.size);
  storage.buffer = arena.buffer;
  return value;
}

}  // namespace

ForwardProgram::ForwardProgram(const LoadedModel& model, const DeviceCache& cache, const BatchShape& shape,
                               ForwardLinks& links, const CaptureOptions& options)
    : shape_(shape),
      recent_places_(inputs_.add<int32_t>({links.recent_tokens.defined() ? links.recent_tokens.size(0) : 0})),
      tokens_(inputs_.add<int32_t>({shape.tokens + recent_places_.count})),
      positions_(inputs_.add<int32_t>({shape.tokens})),
      sequence_starts_(inputs_.add<int32_t>({shape.sequences + 1})),
      logit_rows_(inputs_.add<int32_t>({shape.logit_rows})),
      counters_(inputs_.add<int32_t>({shape.logit_rows, 4})),
      adapters_(inputs_.add<int32_t>({model.adapters.empty() ? 0 : shape.tokens})),
      types_(inputs_.add<int32_t>({model.model->generates() ? 0 : shape.tokens})),
      write_slots_(inputs_.add<int32_t>({shape.tokens})),
      window_write_slots_(inputs_.add<int32_t>({shape.tokens})),
      state_sources_(inputs_.add<int32_t>({shape.sequences})),
      state_destinations_(inputs_.add<int32_t>({shape.tokens})),
      program_(capture(model, cache, links, options)),
      is_heavy_(options.observe || std::ranges::any_of(program_.steps(), is_transfer, &Step::node)) {}

Program ForwardProgram::capture(const LoadedModel& model, const DeviceCache& cache, ForwardLinks& links,
                                const CaptureOptions& options) {
  inputs_.allocate(*model.backend);
  Batch batch = {.tokens = inputs_.tensor(tokens_).slice(0, 0, shape_.tokens),
                 .positions = inputs_.tensor(positions_),
                 .sequence_starts = inputs_.tensor(sequence_starts_),
                 .logit_rows = inputs_.tensor(logit_rows_),
                 .write_slots = inputs_.tensor(write_slots_),
                 .window_write_slots = inputs_.tensor(window_write_slots_),
                 .state_sources = inputs_.tensor(state_sources_),
                 .state_destinations = inputs_.tensor(state_destinations_)};
  if (!model.adapters.empty()) batch.adapters = inputs_.tensor(adapters_);
  if (types_.count > 0) batch.token_types = inputs_.tensor(types_);
  cache.attach(batch, shape_.sequences);
  const auto forward = [&] {
    if (links.recent_tokens.defined())
      put(inputs_.tensor(tokens_), inputs_.tensor(recent_places_), links.recent_tokens);
    return std::vector{placed_in(links.logits, model.model->forward(batch))};
  };
  return Program::capture(*model.backend, forward, options);
}

void ForwardProgram::load(std::span<const Chunk> chunks, const Padding& padding, std::span<const int32_t> logit_rows) {
  const std::span<int32_t> places = inputs_[recent_places_];
  std::iota(places.begin(), places.end(), static_cast<int32_t>(shape_.tokens));
  std::ranges::fill(inputs_[state_destinations_], no_page);
  const std::span<int32_t> starts = inputs_[sequence_starts_];
  for (int64_t row = 0; row < std::ssize(chunks); ++row) {
    stage(chunks[row], starts[row]);
    starts[row + 1] = starts[row] + static_cast<int32_t>(chunks[row].size());
    inputs_[state_sources_][row] = chunks[row].state_source;
  }
  for (int64_t index = 0, row = std::ssize(chunks); index < padding.sequences; ++index, ++row) {
    stage_padding(padding, starts[row], padding.length_of(index));
    starts[row + 1] = starts[row] + static_cast<int32_t>(padding.length_of(index));
    inputs_[state_sources_][row] = no_page;
  }
  for (int64_t row = 0; row < shape_.logit_rows; ++row) {
    const int32_t token = row < std::ssize(logit_rows) ? logit_rows[row] : 0;
    inputs_[logit_rows_][row] = token;
    inputs_[counters_][4 * row] = inputs_[positions_][token] + 1;
  }
  inputs_.upload();
}

/// Its tokens overwrite each other's keys, but nothing reads their results.
void ForwardProgram::stage_padding(const Padding& padding, int64_t first, int64_t length) {
  for (int64_t position = 0, at = first; position < length; ++position, ++at) {
    inputs_[tokens_][at] = 0;
    inputs_[positions_][at] = static_cast<int32_t>(position);
    if (adapters_.count > 0) inputs_[adapters_][at] = -1;
    if (types_.count > 0) inputs_[types_][at] = 0;
    inputs_[write_slots_][at] = slot_in(padding.page, position);
    inputs_[window_write_slots_][at] = slot_in(padding.window_page, position);
  }
}

void ForwardProgram::stage(const Chunk& chunk, int64_t first) {
  const Sequence& sequence = *chunk.sequence;
  const int64_t known = std::ssize(sequence.tokens);
  for (int64_t position = chunk.begin, at = first; position < chunk.end; ++position, ++at) {
    if (position < known) {
      inputs_[tokens_][at] = sequence.tokens[position];
    } else if (sequence.pending_row >= 0) {
      inputs_[recent_places_][sequence.pending_row] = static_cast<int32_t>(at);
    } else {
      inputs_[tokens_][at] = sequence.draft[position - known];
    }
    inputs_[positions_][at] = static_cast<int32_t>(position);
    if (adapters_.count > 0) inputs_[adapters_][at] = sequence.adapter;
    if (types_.count > 0) inputs_[types_][at] = sequence.types[position];
    inputs_[write_slots_][at] = slot_of(sequence.pages, position);
    if (!sequence.window_pages.empty()) inputs_[window_write_slots_][at] = slot_of(sequence.window_pages, position);
  }
  for (const Snapshot& state : sequence.states) {
    if (state.tokens > chunk.begin) inputs_[state_destinations_][first + state.tokens - 1 - chunk.begin] = state.slot;
  }
}

}  // namespace treadle
