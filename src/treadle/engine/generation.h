#pragma once

#include <deque>
#include <exception>
#include <optional>

#include "treadle/engine/request.h"
#include "treadle/engine/sampler.h"
#include "treadle/engine/scheduler.h"
#include "treadle/nn/model.h"
#include "treadle/text/text_stream.h"

namespace treadle {

/// One request from submission to its end: its tokens, its text, and when it must stop.
class Generation {
 public:
  /// Refuses a request that the model cannot serve.
  Generation(Request request, const LoadedModel& model);

  /// Notes that a chunk was computed, in a step of that duration.
  void advance(const Chunk& chunk, double step_ms);
  /// Hands the caller the logits of a chunk of the prompt, f32 [its tokens, vocabulary].
  void report_logits(const Chunk& chunk, const Tensor& logits);
  /// Adds what `sample` gave, and says whether that ends the request.
  std::optional<FinishReason> accept(TokenId token);
  void finish(FinishReason reason, std::exception_ptr error);

  /// The oldest piece that has not been taken. After the last, the error of a failed request is thrown.
  std::optional<Piece> take_piece();

  /// Whether the chunk reaches the last token that is known.
  bool is_last(const Chunk& chunk) const { return chunk.end == std::ssize(sequence_.tokens); }
  /// A prompt that only fills the cache is sampled too, and the token dropped, to learn that its logits are finite.
  bool samples() const { return max_tokens_ > 0 || (options_.reuse_cache && !options_.on_prompt_logits); }
  bool reports_logits(const Chunk& chunk) const { return options_.on_prompt_logits && is_prompt(chunk); }
  bool reuses_cache() const { return options_.reuse_cache; }
  bool finished() const { return result_.finish_reason.has_value(); }

  Sequence& sequence() { return sequence_; }
  const Sampler& sampler() const { return sampler_; }
  const Result& result() const { return result_; }

 private:
  bool is_prompt(const Chunk& chunk) const { return chunk.begin < std::ssize(result_.prompt_tokens); }

  int64_t max_tokens_;
  Sampler sampler_;
  GenerateOptions options_;
  std::vector<TokenId> stop_tokens_;
  std::optional<TextStream> text_;  // absent without a tokenizer
  Sequence sequence_;
  int64_t checked_ = 0;  // tokens up to the last whose logits were seen to be finite
  Result result_;
  std::deque<Piece> pieces_;
  std::exception_ptr error_;
};

}  // namespace treadle
