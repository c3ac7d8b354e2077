#include "treadle/engine/generation.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/engine/runner.h"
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

Generation::Generation(Request request, const LoadedModel& model)
    : max_tokens_(room_for_output(request, model)),
      sampler_(request, model.text->sampling, sampled_vocabulary(model)),
      options_(std::move(request.options)) {
  if (!options_.ignore_eos) stop_tokens_ = model.text->stop_tokens;
  if (model.text->tokenizer) {
    text_.emplace(*model.text->tokenizer, options_.stop, request.starts_text);
  } else if (!options_.stop.empty()) {
    fail(ErrorKind::invalid_argument, "Stop strings need a tokenizer, and {} has none.", model.name);
  }
  // The last token of the output is sampled but never computed.
  sequence_ = {.tokens = request.prompt,
               .limit = std::ssize(request.prompt) + std::max<int64_t>(max_tokens_ - 1, 0),
               .may_start_cached = options_.reuse_cache && !options_.on_prompt_logits};
  result_ = {.prompt_tokens = std::move(request.prompt), .seed = sampler_.settings().seed};
}

void Generation::advance(const Chunk& chunk, double step_ms) {
  sequence_.computed = chunk.end;
  result_.cached_tokens = sequence_.cached;
  (is_prompt(chunk) ? result_.prompt_ms : result_.decode_ms) += step_ms;
}

void Generation::report_logits(const Chunk& chunk, const Tensor& logits) {
  constexpr int64_t most_rows = 32;  // bounds the host's copy
  const int64_t vocabulary = logits.size(1);
  std::vector<float> values;
  for (int64_t first = 0; first < logits.size(0) && !finished(); first += most_rows) {
    const int64_t rows = std::min(most_rows, logits.size(0) - first);
    values.resize(rows * vocabulary);
    logits.slice(0, first, first + rows).read_bytes(std::as_writable_bytes(std::span(values)));
    const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
    if (bad != values.end()) fail_non_finite(chunk.begin + first + (bad - values.begin()) / vocabulary);
    options_.on_prompt_logits(
        {.first_position = chunk.begin + first, .rows = rows, .vocabulary = vocabulary, .values = values});
  }
  checked_ = chunk.end;
}

std::optional<FinishReason> Generation::accept(TokenId token) {
  if (token == non_finite_row) fail_non_finite(std::ssize(sequence_.tokens) - 1);
  checked_ = sequence_.computed;
  if (max_tokens_ == 0) return FinishReason::length;
  sequence_.tokens.push_back(token);
  result_.tokens.push_back(token);
  sampler_.accept(token);

  const bool is_stop_token = std::ranges::find(stop_tokens_, token) != stop_tokens_.end();
  const bool is_full = std::ssize(result_.tokens) == max_tokens_;
  Piece piece = {.token = token};
  if (text_ && !is_stop_token) piece.text = text_->push(token);
  if (text_ && (is_stop_token || is_full)) piece.text += text_->finish();
  result_.text += piece.text;
  pieces_.push_back(std::move(piece));

  if (is_stop_token || (text_ && text_->stopped())) return FinishReason::stop;
  if (is_full) return FinishReason::length;
  return std::nullopt;
}

void Generation::finish(FinishReason reason, std::exception_ptr error) {
  // A value that is not finite spoils the earlier tokens of its chunk too, so unchecked ones must not be reused.
  sequence_.computed = std::max(checked_, sequence_.cached);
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
