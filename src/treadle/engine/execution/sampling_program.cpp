#include "treadle/engine/execution/sampling_program.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/inference/adjust_logits.h"
#include "treadle/ops/inference/mask_logits.h"
#include "treadle/ops/inference/philox.h"
#include "treadle/ops/inference/token_probabilities.h"
#include "treadle/ops/inference/verify_draft.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

/// A draft model gives the tokens that only its target has no probability.
Tensor widened(const Tensor& probabilities, int64_t width) {
  const int64_t missing = width - probabilities.size(1);
  if (missing == 0) return probabilities;
  return concatenate({probabilities, full({{probabilities.size(0), missing}}, 0, probabilities.backend())}, 1);
}

}  // namespace

SamplingShape SamplingShape::of(const SamplingWork& work) {
  SamplingShape shape = {.rows = std::ssize(work.rows), .verifications = std::ssize(work.verifications)};
  size_t entries = 0;
  for (const SamplingWork::Row& row : work.rows) {
    const Sampler& sampler = *row.sampler;
    entries = std::max(entries, sampler.entries().size() + (sampler.counts_output() ? row.drafted.size() : 0));
    shape.mask_words = std::max(shape.mask_words, std::ssize(row.mask));
    shape.draws = shape.draws || sampler.settings().temperature > 0;
    shape.keeps_probabilities = shape.keeps_probabilities || row.probability_row >= 0;
  }
  // The lists grow as tokens are generated, so they get room to spare, and a new capture is rare.
  if (entries > 0) shape.entries = static_cast<int64_t>(std::max<size_t>(std::bit_ceil(entries), 64));
  for (const SamplingWork::Verification& verification : work.verifications) {
    shape.longest_draft = std::max(shape.longest_draft, std::ssize(verification.draft));
  }
  return shape;
}

SamplingProgram::SamplingProgram(const SamplingLinks& links, const SamplingShape& shape, Arena& arena)
    : shape_(shape), program_(capture(links, arena)) {}

Program SamplingProgram::capture(const SamplingLinks& links, Arena& arena) {
  Backend& backend = links.logits.backend();
  inputs_.allocate(backend);
  return Program::capture(backend, [&] { return std::vector{choose(links)}; }, {.arena = &arena});
}

Tensor SamplingProgram::choose(const SamplingLinks& links) const {
  const Scope scope("sample");
  Backend& backend = links.logits.backend();
  const Tensor logits = adjust(links.logits);
  SamplingControls controls = {.temperature = inputs_.tensor(temperature_),
                               .top_k = inputs_.tensor(top_k_),
                               .top_p = inputs_.tensor(top_p_),
                               .min_p = inputs_.tensor(min_p_),
                               .draws = Tensor::zeros({{shape_.rows}}, backend)};
  if (shape_.draws) {
    const Tensor uniform = philox(inputs_.tensor(keys_), links.counters).uniform;  // [rows, 4]; the first is used
    controls.draws = contiguous(uniform.slice(1, 0, 1)).reshape({shape_.rows});
  }
  Tensor tokens = sample(logits, controls);

  if (links.recent_tokens.defined()) {
    const int64_t count = std::min(shape_.rows, links.recent_tokens.size(0));
    // The next step is queued before a row is known to have failed, so even that row must give it an id.
    put(links.recent_tokens, arange(count, backend), maximum(tokens.slice(0, 0, count), 0));
  }
  if (shape_.keeps_probabilities) {
    put(links.draft_probabilities, inputs_.tensor(probability_rows_),
        widened(token_probabilities(logits, controls), links.draft_probabilities.size(1)));
  }
  if (shape_.verifications == 0) return tokens;
  return verify(tokens, token_probabilities(logits, controls), links);
}

Tensor SamplingProgram::adjust(Tensor logits) const {
  if (shape_.entries > 0) {
    logits = adjust_logits(logits, {.ids = inputs_.tensor(ids_),
                                    .biases = inputs_.tensor(biases_),
                                    .prompt_counts = inputs_.tensor(prompt_counts_),
                                    .output_counts = inputs_.tensor(output_counts_),
                                    .penalties = inputs_.tensor(penalties_)});
  }
  return shape_.mask_words > 0 ? mask_logits(logits, inputs_.tensor(masks_)) : logits;
}

/// The tokens, then each verification's count of accepted tokens, then the token that follows each.
Tensor SamplingProgram::verify(const Tensor& tokens, const Tensor& probabilities, const SamplingLinks& links) const {
  const Tensor first_rows = inputs_.tensor(first_rows_);
  const Draft draft = {.tokens = inputs_.tensor(drafts_),
                       .lengths = inputs_.tensor(draft_lengths_),
                       .probabilities = take(links.draft_probabilities, inputs_.tensor(draft_rows_))};
  const Tensor positions = take(links.counters, first_rows).slice(1, 0, 1);
  const Verdict verdict =
      verify_draft(draft, take(probabilities, inputs_.tensor(target_rows_)), take(inputs_.tensor(keys_), first_rows),
                   contiguous(positions).reshape({shape_.verifications}));
  return concatenate({tokens, verdict.accepted, verdict.token}, 0);
}

std::vector<TokenId> SamplingProgram::tokens_of(std::span<const std::byte> output, const SamplingWork& work) {
  std::vector<TokenId> values(output.size() / sizeof(TokenId));
  std::memcpy(values.data(), output.data(), output.size());
  const size_t count = work.verifications.size();
  const size_t rows = values.size() - 2 * count;  // with any padding
  for (size_t index = 0; index < count; ++index) {
    const SamplingWork::Verification& verification = work.verifications[index];
    const int32_t accepted = values[rows + index];
    for (int32_t at = 0; at <= accepted; ++at) {
      TokenId& token = values[verification.first_row + at];
      if (token != non_finite_row) token = at < accepted ? verification.draft[at] : values[rows + count + index];
    }
  }
  values.resize(work.rows.size());
  return values;
}

void SamplingProgram::load(const SamplingWork& work) {
  // Rows of padding are greedy, adjust nothing, and write their distributions to the spare row.
  std::ranges::fill(inputs_[ids_], -1);
  std::ranges::fill(inputs_[probability_rows_], 0);
  std::ranges::fill(inputs_[temperature_], 0);
  for (int64_t index = 0; index < std::ssize(work.rows); ++index) {
    const SamplingWork::Row& row = work.rows[index];
    stage_settings(index, row);
    if (shape_.entries > 0) stage_entries(index, row);
    const std::span<int32_t> mask = inputs_[masks_].subspan(index * shape_.mask_words, shape_.mask_words);
    if (row.mask.empty()) {
      std::ranges::fill(mask, -1);
    } else {
      std::memcpy(mask.data(), row.mask.data(), row.mask.size_bytes());
    }
  }
  for (int64_t index = 0; index < shape_.verifications; ++index) stage_verification(index, work.verifications[index]);
  inputs_.upload_if_changed();
}

void SamplingProgram::stage_settings(int64_t index, const SamplingWork::Row& row) {
  const SamplingSettings& settings = row.sampler->settings();
  inputs_[temperature_][index] = settings.temperature;
  inputs_[top_k_][index] = settings.top_k;
  inputs_[top_p_][index] = settings.top_p;
  inputs_[min_p_][index] = settings.min_p;
  inputs_[keys_][2 * index] = static_cast<int32_t>(settings.seed);
  inputs_[keys_][2 * index + 1] = static_cast<int32_t>(settings.seed >> 32);
  inputs_[probability_rows_][index] = std::max(row.probability_row, 0);
}

void SamplingProgram::stage_entries(int64_t index, const SamplingWork::Row& row) {
  const Sampler& sampler = *row.sampler;
  inputs_[penalties_][3 * index] = sampler.settings().repetition_penalty;
  inputs_[penalties_][3 * index + 1] = sampler.settings().frequency_penalty;
  inputs_[penalties_][3 * index + 2] = sampler.settings().presence_penalty;
  const int64_t first = index * shape_.entries;
  const std::span<int32_t> ids = inputs_[ids_].subspan(first, shape_.entries);
  int64_t count = 0;
  const auto append = [&](const Sampler::Entry& entry) {
    ids[count] = entry.id;
    inputs_[biases_][first + count] = entry.bias;
    inputs_[prompt_counts_][first + count] = entry.prompt_count;
    inputs_[output_counts_][first + count] = entry.output_count;
    ++count;
  };
  for (const Sampler::Entry& entry : sampler.entries()) append(entry);
  for (const TokenId id : sampler.counts_output() ? row.drafted : std::span<const TokenId>()) {
    const int64_t at = std::find(ids.begin(), ids.begin() + count, id) - ids.begin();
    if (at == count) append({.id = id});
    ++inputs_[output_counts_][first + at];
  }
}

void SamplingProgram::stage_verification(int64_t index, const SamplingWork::Verification& verification) {
  const auto length = static_cast<int32_t>(verification.draft.size());
  const int64_t longest = shape_.longest_draft;
  inputs_[draft_lengths_][index] = length;
  inputs_[first_rows_][index] = verification.first_row;
  for (int32_t at = 0; at <= longest; ++at) {
    inputs_[target_rows_][index * (longest + 1) + at] = verification.first_row + std::min(at, length);
    if (at == longest) break;
    const int32_t token = std::min(at, length - 1);
    inputs_[drafts_][index * longest + at] = verification.draft[token];
    inputs_[draft_rows_][index * longest + at] = verification.first_probability_row + token;
  }
}

}  // namespace treadle
