#include "treadle/engine/generation.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/trace.h"
#include "treadle/engine/logprobs.h"
#include "treadle/engine/model_text.h"
#include "treadle/ops/inference/sample.h"

namespace treadle {
namespace {

void check_ids(const std::vector<TokenId>& prompt, int64_t vocabulary) {
  if (prompt.empty()) fail(ErrorKind::invalid_argument, "The prompt is empty. It needs at least one token.");
  const auto bad = std::ranges::find_if(prompt, [&](TokenId id) { return id < 0 || id >= vocabulary; });
  if (bad != prompt.end()) {
    fail(ErrorKind::invalid_argument, "The prompt has the id {} at position {}, but this model's ids go from 0 to {}.",
         *bad, bad - prompt.begin(), vocabulary - 1);
  }
}

/// Checks the prompt, and returns how many tokens may follow it.
int64_t room_for_output(const Request& request, const LoadedModel& model) {
  require_generator(model);
  check_ids(request.prompt, model.model->vocabulary());
  const int64_t wanted = request.options.max_tokens.value_or(model.context);
  if (wanted < 0) fail(ErrorKind::invalid_argument, "max_tokens must be 0 or more, but is {}.", wanted);
  const int64_t room = model.context - std::ssize(request.prompt);
  if (room < 0 || (room == 0 && wanted > 0)) {
    fail(ErrorKind::limit, "The prompt has {} tokens, but the context holds {}{}. Shorten it or raise --context.",
         request.prompt.size(), model.context, room == 0 ? ", the answer included" : "");
  }
  return std::min(wanted, room);
}

void require_within(std::string_view option, int32_t value, int32_t least, int32_t most) {
  if (value < least || value > most) {
    fail(ErrorKind::invalid_argument, "{} must be from {} to {}, but is {}.", option, least, most, value);
  }
}

int32_t find_adapter(const std::optional<std::string>& name, const LoadedModel& model) {
  if (!name) return model.adapters.empty() ? -1 : 0;
  if (name->empty()) return -1;
  const auto found = std::ranges::find(model.adapters, *name);
  if (found == model.adapters.end()) {
    fail(ErrorKind::not_found, "{} was loaded with no adapter named {:.100}.", model.name, *name);
  }
  return static_cast<int32_t>(found - model.adapters.begin());
}

bool allows(std::span<const uint32_t> mask, TokenId id) {
  return id / 32 < std::ssize(mask) && (mask[id / 32] >> (id % 32) & 1) != 0;
}

[[noreturn]] void fail_non_finite(int64_t position) {
  fail(ErrorKind::numeric,
       "The logits at position {} are not finite. The model's weights may be damaged, or a bias or a penalty extreme.",
       position);
}

}  // namespace

std::string_view name(FinishReason reason) {
  switch (reason) {
    case FinishReason::stop: return "stop";
    case FinishReason::length: return "length";
    case FinishReason::cancelled: return "cancelled";
    case FinishReason::failed: break;
  }
  return "failed";
}

int64_t sampled_vocabulary(const LoadedModel& model) {
  const int64_t logits = model.model->vocabulary();
  return model.text->tokenizer ? std::min<int64_t>(logits, model.text->tokenizer->size()) : logits;
}

void require_finite(TokenId token, int64_t position) {
  if (token == non_finite_row) fail_non_finite(position);
}

Generation::Generation(Request request, const LoadedModel& model)
    : max_tokens_(room_for_output(request, model)),
      vocabulary_(sampled_vocabulary(model)),
      sampler_(request, model.text->sampling, vocabulary_),
      options_(std::move(request.options)),
      submitted_ms_(now_ms()) {
  require_within("logprobs", options_.logprobs.value_or(0), 0, 20);
  require_within("prompt_logprobs", options_.prompt_logprobs.value_or(0), 0, 20);
  require_within("priority", options_.priority, -100, 100);
  if (!options_.ignore_eos || options_.constraint) stop_tokens_ = model.text->stop_tokens;
  if (model.text->tokenizer) {
    text_.emplace(*model.text->tokenizer, options_.stop, request.starts_text);
  } else if (!options_.stop.empty()) {
    fail(ErrorKind::invalid_argument, "Stop strings need a tokenizer, and {} has none.", model.name);
  }
  if (options_.constraint) {
    constraint_ = options_.constraint->start();
    mask_words_ = ((model.text->tokenizer ? model.text->tokenizer->size() : vocabulary_) + 31) / 32;
  }
  result_ = {.prompt_tokens = request.prompt, .seed = sampler_.settings().seed};
  // The last token of the output is sampled but never computed.
  sequence() = {.tokens = std::move(request.prompt),
                .limit = std::ssize(result_.prompt_tokens) + std::max<int64_t>(max_tokens_ - 1, 0),
                .most_cached = options_.reuse_cache && !scores_prompt() ? model.context : 0,
                .keeps_cached = options_.reuse_cache && options_.keep_cached,
                .is_prefix = max_tokens_ == 0,
                .reports_logits = scores_prompt(),
                .priority = options_.priority,
                .adapter = find_adapter(options_.adapter, model)};
}

bool Generation::begin(const Chunk& chunk) {
  if (!submitted_ms_) return false;
  result_.queue_ms = now_ms() - *std::exchange(submitted_ms_, std::nullopt);
  result_.cached_tokens = chunk.begin;
  return true;
}

void Generation::describe_rows(std::span<SamplingWork::Row> rows) {
  const std::span<const TokenId> draft = sequence().draft;
  for (size_t row = 0; row < rows.size(); ++row) rows[row].drafted = draft.first(row);
  if (!constraint_) return;

  masks_.resize(rows.size() * mask_words_);
  const std::unique_ptr<ConstraintState> copy = draft.empty() ? nullptr : constraint_->clone();
  ConstraintState& state = copy ? *copy : *constraint_;
  for (size_t row = 0;; ++row) {
    const std::span<uint32_t> mask = std::span(masks_).subspan(row * mask_words_, mask_words_);
    state.fill_mask(mask);
    rows[row].mask = mask;
    // The rows past a token that cannot be chosen, or that ends the request, are never used.
    if (row == draft.size() || !allows(mask, draft[row]) || is_stop_token(draft[row])) break;
    state.accept(draft[row]);
  }
}

void Generation::advance(const Chunk& chunk, double step_ms) {
  (result_.tokens.empty() ? result_.prompt_ms : result_.decode_ms) += step_ms;
  result_.preemptions = chunk.sequence->preemptions;
}

void Generation::report(const Chunk& chunk, RowReader& logits, int64_t first_row) {
  constexpr int64_t most_rows = 32;  // bounds the host's copy
  const int64_t vocabulary = logits.width();
  const int64_t end = std::min(chunk.end, std::ssize(result_.prompt_tokens));
  while (reported_ < end && !finished()) {
    const int64_t rows = std::min(most_rows, end - reported_);
    const std::span<const float> values = logits.read(first_row + reported_ - chunk.begin, rows);
    const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
    if (bad != values.end()) fail_non_finite(reported_ + (bad - values.begin()) / vocabulary);
    score({.first_position = reported_, .rows = rows, .vocabulary = vocabulary, .values = values});
    reported_ += rows;
  }
  // After a preemption, what has been reported need not be computed again.
  if (options_.reuse_cache) sequence().most_cached = scores_prompt() ? reported_ : sequence().limit;
}

void Generation::score(const LogitRows& rows) {
  const std::vector<TokenId>& prompt = result_.prompt_tokens;
  for (int64_t row = 0; options_.prompt_logprobs && row < rows.rows; ++row) {
    const int64_t next = rows.first_position + row + 1;
    if (next == std::ssize(prompt)) break;
    result_.prompt_logprobs.push_back(logprobs_of(rows.row(row), prompt[next], *options_.prompt_logprobs, vocabulary_));
  }
  if (options_.on_prompt_logits) options_.on_prompt_logits(rows);
}

bool Generation::constrain(TokenId token) {
  if (!constraint_) return false;
  constraint_->accept(token);
  if (!stop_tokens_.empty() || !constraint_->may_end()) return false;
  std::vector<uint32_t> mask(mask_words_);
  constraint_->fill_mask(mask);
  return std::ranges::all_of(mask, [](uint32_t word) { return word == 0; });
}

std::optional<FinishReason> Generation::accept(TokenId token, const Tensor& logits, int64_t row) {
  require_finite(token, std::ssize(sequence().tokens) - 1);
  const bool is_closed = constrain(token);
  Piece piece = {.token = token};
  if (options_.logprobs) {
    piece.logprobs = logprobs_of(logits.slice(0, row, row + 1).read<float>(), token, *options_.logprobs, vocabulary_);
  }
  sequence().tokens.push_back(token);
  result_.tokens.push_back(token);
  sampler_.accept(token);

  const bool stops = is_closed || is_stop_token(token);
  const bool is_full = std::ssize(result_.tokens) == max_tokens_;
  if (text_) {
    if (!is_stop_token(token)) piece.text = text_->push(token);
    if (stops || is_full) piece.text += text_->finish();
    if (text_->stopped()) result_.stop_string = text_->stop_string();
  }
  result_.text += piece.text;
  pieces_.push_back(std::move(piece));

  if (stops || result_.stop_string) return FinishReason::stop;
  if (is_full) return FinishReason::length;
  return std::nullopt;
}

void Generation::count_draft(const DraftCounts& counts) {
  result_.draft.proposed += counts.proposed;
  result_.draft.accepted += counts.accepted;
}

void Generation::finish(FinishReason reason, std::exception_ptr error) {
  result_.finish_reason = reason;
  error_ = std::move(error);
}

std::optional<Piece> Generation::take_piece() {
  if (pieces_.empty()) {
    if (error_) std::rethrow_exception(error_);
    return std::nullopt;
  }
  Piece piece = std::move(pieces_.front());
  pieces_.pop_front();
  return piece;
}

}  // namespace treadle
