#include "treadle/engine/forward_program.h"

#include <algorithm>

namespace treadle {

ForwardProgram::ForwardProgram(const LoadedModel& model, std::span<const KvPages> cache, const BatchShape& shape,
                               const CaptureOptions& options)
    : shape_(shape),
      tokens_({shape.tokens}, *model.backend),
      positions_({shape.tokens}, *model.backend),
      write_slots_({shape.tokens}, *model.backend),
      sequence_starts_({shape.sequences + 1}, *model.backend),
      logit_rows_({shape.logit_rows}, *model.backend),
      page_table_(Tensor::zeros({{shape.sequences, pages_for(model.context)}, DType::i32}, *model.backend)),
      loaded_pages_(shape.sequences),
      program_(
          Program::capture(*model.backend, [&] { return std::vector{model.model->forward(batch(cache))}; }, options)) {}

Batch ForwardProgram::batch(std::span<const KvPages> cache) const {
  return {.tokens = tokens_.tensor,
          .positions = positions_.tensor,
          .sequence_starts = sequence_starts_.tensor,
          .logit_rows = logit_rows_.tensor,
          .page_table = page_table_,
          .write_slots = write_slots_.tensor,
          .window_page_table = page_table_,
          .window_write_slots = write_slots_.tensor,
          .cache = cache};
}

void ForwardProgram::load(std::span<const Chunk> chunks, std::span<const int32_t> logit_rows) {
  int32_t at = 0;
  for (int64_t row = 0; row < shape_.sequences; ++row) {
    const Sequence& sequence = *chunks[row].sequence;
    for (int64_t position = chunks[row].begin; position < chunks[row].end; ++position, ++at) {
      const int64_t slot = sequence.pages[position / page_tokens] * page_tokens + position % page_tokens;
      tokens_[at] = sequence.tokens[position];
      positions_[at] = static_cast<int32_t>(position);
      write_slots_[at] = static_cast<int32_t>(slot);
    }
    sequence_starts_[row + 1] = at;
    load_pages(row, sequence.pages);
  }
  std::ranges::copy(logit_rows, logit_rows_.values.begin());
  for (const auto* input : {&tokens_, &positions_, &write_slots_, &sequence_starts_, &logit_rows_}) input->upload();
}

// The table is as wide as the context, so only what has changed is written: in most decode steps, nothing.
void ForwardProgram::load_pages(int64_t row, const std::vector<PageId>& pages) {
  std::vector<PageId>& loaded = loaded_pages_[row];
  if (loaded == pages) return;
  const size_t extent = std::max(loaded.size(), pages.size());
  loaded = pages;
  loaded.resize(extent);
  page_table_.slice(0, row, row + 1).slice(1, 0, std::ssize(loaded)).write(loaded);
  loaded.resize(pages.size());
}

}  // namespace treadle
