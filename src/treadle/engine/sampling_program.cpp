#include "treadle/engine/sampling_program.h"

#include <algorithm>
#include <bit>

#include "treadle/ops/inference/adjust_logits.h"
#include "treadle/ops/inference/philox.h"
#include "treadle/ops/inference/sample.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {

SamplingShape SamplingShape::of(std::span<const Sampler* const> samplers) {
  size_t most = 0;
  for (const Sampler* sampler : samplers) most = std::max(most, sampler->entries().size());
  // The lists grow as tokens are generated, so they get room to spare, and a new capture is rare.
  const size_t room = most == 0 ? 0 : std::max<size_t>(std::bit_ceil(most), 64);
  return {.rows = std::ssize(samplers), .entries = static_cast<int64_t>(room)};
}

SamplingProgram::SamplingProgram(const Tensor& logits, const SamplingShape& shape, Arena& arena)
    : shape_(shape),
      temperature_({shape.rows}, logits.backend()),
      top_k_({shape.rows}, logits.backend()),
      top_p_({shape.rows}, logits.backend()),
      min_p_({shape.rows}, logits.backend()),
      keys_({shape.rows, 2}, logits.backend()),
      counters_({shape.rows, 4}, logits.backend()),
      ids_({shape.rows, shape.entries}, logits.backend()),
      biases_({shape.rows, shape.entries}, logits.backend()),
      prompt_counts_({shape.rows, shape.entries}, logits.backend()),
      output_counts_({shape.rows, shape.entries}, logits.backend()),
      penalties_({shape.rows, 3}, logits.backend()),
      program_(Program::capture(logits.backend(), [&] { return std::vector{choose(logits)}; }, {.arena = &arena})) {}

Tensor SamplingProgram::choose(const Tensor& logits) const {
  const Scope scope("sample");
  const LogitAdjustments adjustments = {.ids = ids_.tensor,
                                        .biases = biases_.tensor,
                                        .prompt_counts = prompt_counts_.tensor,
                                        .output_counts = output_counts_.tensor,
                                        .penalties = penalties_.tensor};
  const Tensor uniform = philox(keys_.tensor, counters_.tensor).uniform;  // [rows, 4]; the first column is used
  const SamplingControls controls = {.temperature = temperature_.tensor,
                                     .top_k = top_k_.tensor,
                                     .top_p = top_p_.tensor,
                                     .min_p = min_p_.tensor,
                                     .draws = contiguous(uniform.slice(1, 0, 1)).reshape({shape_.rows})};
  return sample(shape_.entries == 0 ? logits : adjust_logits(logits, adjustments), controls);
}

void SamplingProgram::load(std::span<const Sampler* const> samplers) {
  for (int64_t row = 0; row < shape_.rows; ++row) stage_settings(row, *samplers[row]);
  for (const auto* input : {&temperature_, &top_p_, &min_p_}) input->upload();
  for (const auto* input : {&top_k_, &keys_, &counters_}) input->upload();
  if (shape_.entries == 0) return;

  for (int64_t row = 0; row < shape_.rows; ++row) stage_entries(row, *samplers[row]);
  for (const auto* input : {&biases_, &penalties_}) input->upload();
  for (const auto* input : {&ids_, &prompt_counts_, &output_counts_}) input->upload();
}

void SamplingProgram::stage_settings(int64_t row, const Sampler& sampler) {
  const SamplingSettings& settings = sampler.settings();
  temperature_[row] = settings.temperature;
  top_k_[row] = settings.top_k;
  top_p_[row] = settings.top_p;
  min_p_[row] = settings.min_p;
  keys_[2 * row] = static_cast<int32_t>(settings.seed);
  keys_[2 * row + 1] = static_cast<int32_t>(settings.seed >> 32);
  counters_[4 * row] = static_cast<int32_t>(sampler.position());
}

void SamplingProgram::stage_entries(int64_t row, const Sampler& sampler) {
  penalties_[3 * row] = sampler.settings().repetition_penalty;
  penalties_[3 * row + 1] = sampler.settings().frequency_penalty;
  penalties_[3 * row + 2] = sampler.settings().presence_penalty;
  int64_t at = row * shape_.entries;
  for (const Sampler::Entry& entry : sampler.entries()) {
    ids_[at] = entry.id;
    biases_[at] = entry.bias;
    prompt_counts_[at] = entry.prompt_count;
    output_counts_[at] = entry.output_count;
    ++at;
  }
  for (; at < (row + 1) * shape_.entries; ++at) ids_[at] = -1;
}

}  // namespace treadle
