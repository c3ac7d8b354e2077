#include "treadle/models/encoder_runner.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/base/interrupt.h"

namespace treadle {
namespace {

// A processor wants a step's values to stay in its caches, and a GPU wants few steps.
constexpr size_t cpu_step_tokens = 512;
constexpr size_t gpu_step_tokens = 8192;

size_t pages_for(size_t tokens) { return (tokens + page_tokens - 1) / page_tokens; }

}  // namespace

EncoderRunner::EncoderRunner(LoadedModel model)
    : model_(std::move(model)),
      most_tokens_(
          std::max<size_t>(model_.context, model_.backend->name() == "cpu" ? cpu_step_tokens : gpu_step_tokens)),
      most_pages_(4 * pages_for(most_tokens_)),  // each text begins a page of its own
      cache_(allocate_pages(model_.model->cache_specs().at(0), model_.kv_type, static_cast<int64_t>(most_pages_),
                            *model_.backend)) {
  for (const Tensor& pool : {cache_.keys, cache_.values}) pool.storage()->buffer->commit(pool.storage()->size);
}

size_t EncoderRunner::step_size(std::span<const Segments> texts) const {
  size_t tokens = 0;
  size_t pages = 0;
  const auto overflows = [&](const Segments& text) {
    tokens += text.ids.size();
    pages += pages_for(text.ids.size());
    return tokens > most_tokens_ || pages > most_pages_;
  };
  return std::find_if(texts.begin(), texts.end(), overflows) - texts.begin();
}

std::vector<float> EncoderRunner::run(std::span<const Segments> texts) {
  check_interrupt();
  size_t table_width = 0;
  for (const Segments& text : texts) table_width = std::max(table_width, pages_for(text.ids.size()));
  std::vector<int32_t> tokens, types, positions, slots, firsts, table;
  int32_t next_page = 0;
  for (const Segments& text : texts) {
    firsts.push_back(static_cast<int32_t>(tokens.size()));
    tokens.insert(tokens.end(), text.ids.begin(), text.ids.end());
    types.insert(types.end(), text.types.begin(), text.types.end());
    for (int32_t position = 0; position < std::ssize(text.ids); ++position) {
      if (position % page_tokens == 0) table.push_back(next_page++);
      positions.push_back(position);
      slots.push_back(static_cast<int32_t>(table.back() * page_tokens + position % page_tokens));
    }
    table.resize(firsts.size() * table_width);
  }
  std::vector<int32_t> starts = firsts;
  starts.push_back(static_cast<int32_t>(tokens.size()));

  Backend& backend = *model_.backend;
  const auto upload = [&](const std::vector<int32_t>& list) { return Tensor::from(list, {std::ssize(list)}, backend); };
  const Batch batch = {.tokens = upload(tokens),
                       .positions = upload(positions),
                       .sequence_starts = upload(starts),
                       .logit_rows = upload(firsts),
                       .token_types = upload(types),
                       .page_table = upload(table).reshape({std::ssize(texts), -1}),
                       .write_slots = upload(slots),
                       .cache = {&cache_, 1}};
  Program program =
      Program::capture(backend, [&] { return std::vector{model_.model->forward(batch)}; }, {.arena = &arena_});
  program.run();
  std::vector<float> output = program.outputs()[0].read<float>();
  if (!std::ranges::all_of(output, [](float value) { return std::isfinite(value); }))
    fail(ErrorKind::numeric, "{} gave a value that is not finite. Its weights may be damaged.", model_.name);
  return output;
}

}  // namespace treadle
