#include "treadle/engine/encoder_runner.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/interrupt.h"

namespace treadle {
namespace {

// A processor wants a step's values to stay in its caches, and a GPU wants few steps.
constexpr int64_t cpu_step_tokens = 512;
constexpr int64_t gpu_step_tokens = 8192;

Capacity capacity_of(const LoadedModel& model) {
  const int64_t tokens = std::max(model.context, model.backend->name() == "cpu" ? cpu_step_tokens : gpu_step_tokens);
  const int64_t pages = 4 * pages_for(tokens);  // each text begins a page of its own
  return {.pages = pages, .sequences = pages, .step_tokens = tokens, .pads_steps = model.backend->name() == "cuda"};
}

}  // namespace

EncoderRunner::EncoderRunner(LoadedModel model)
    : model_(std::move(model)), capacity_(capacity_of(model_)), runner_(model_, capacity_, {}) {}

size_t EncoderRunner::step_size(std::span<const Segments> texts) const {
  int64_t tokens = 0;
  int64_t pages = 0;
  const auto overflows = [&](const Segments& text) {
    tokens += std::ssize(text.ids);
    pages += pages_for(std::ssize(text.ids));
    return tokens > capacity_.step_tokens || pages > capacity_.pages;
  };
  return std::find_if(texts.begin(), texts.end(), overflows) - texts.begin();
}

std::vector<std::vector<float>> EncoderRunner::run(std::span<const Segments> texts) {
  check_interrupt();
  Pools pools = {PagePool(capacity_.pages), PagePool(0), PagePool(0)};
  std::vector<Sequence> sequences(texts.size());
  Plan plan;
  std::vector<int32_t> firsts;
  int64_t tokens = 0;
  for (size_t i = 0; i < texts.size(); ++i) {
    const int64_t length = std::ssize(texts[i].ids);
    Sequence& sequence = sequences[i];
    sequence.tokens = texts[i].ids;
    sequence.types = texts[i].types;
    sequence.adapter = 0;
    while (std::ssize(sequence.pages) < pages_for(length)) sequence.pages.push_back(pools.pages.take());
    plan.chunks.push_back({.sequence = &sequence, .end = length});
    firsts.push_back(static_cast<int32_t>(tokens));
    tokens += length;
  }
  const Runner::Run step = runner_.forward(plan, pools, firsts, 0);
  const bool has_head = step.program().steps().back().scope.step == "lm_head";
  const std::vector<float> output = step.logits().slice(0, 0, has_head ? std::ssize(texts) : tokens).read<float>();
  if (!std::ranges::all_of(output, [](float value) { return std::isfinite(value); }))
    fail(ErrorKind::numeric, "{} gave a value that is not finite. Its weights may be damaged.", model_.name);
  std::vector<std::vector<float>> each;
  auto next = output.begin();
  for (const Segments& text : texts) {
    const auto end = next + (has_head ? 1 : std::ssize(text.ids)) * step.logits().size(1);
    each.emplace_back(std::exchange(next, end), end);
  }
  return each;
}

}  // namespace treadle
