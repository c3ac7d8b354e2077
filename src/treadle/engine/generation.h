#pragma once

#include <algorithm>
#include <deque>
#include <exception>
#include <memory>
#include <optional>

#include "treadle/engine/execution/sampling_work.h"
#include "treadle/engine/job.h"
#include "treadle/engine/sampler.h"
#include "treadle/nn/model.h"
#include "treadle/text/constraint.h"
#include "treadle/text/text_stream.h"

namespace treadle {

/// How many tokens can be sampled: logits beyond the tokenizer's size are padding.
int64_t sampled_vocabulary(const LoadedModel& model);

/// One request from submission to its end: its tokens, its text, and when it must stop.
class Generation final : public Job {
 public:
  /// Refuses a request that the model cannot serve.
  Generation(Request request, const LoadedModel& model);

  bool begin(const Chunk& chunk) override;
  int64_t reported_rows(const Chunk& chunk) const override {
    return scores_prompt() && chunk.end > reported_ ? chunk.size() : 0;
  }
  void report(const Chunk& chunk, RowReader& logits, int64_t first_row) override;
  void finish(FinishReason reason, std::exception_ptr error) override;
  bool finished() const override { return result_.finish_reason.has_value(); }
  Generation* generation() override { return this; }

  /// Fills in the rows that choose the next token and one after each token of the draft. It changes nothing that a
  /// rejected draft would have to undo.
  void describe_rows(std::span<SamplingWork::Row> rows);
  /// Notes that a chunk was computed, in a step of that duration.
  void advance(const Chunk& chunk, double step_ms);
  /// Adds the token that was sampled from that row of the logits, and says whether that ends the request.
  std::optional<FinishReason> accept(TokenId token, const Tensor& logits, int64_t row);
  void count_draft(const DraftCounts& counts);

  /// The oldest piece that has not been taken. After the last, the error of a failed request is thrown.
  std::optional<Piece> take_piece();

  bool generates() const { return max_tokens_ > 0; }
  bool wants_logprobs() const { return options_.logprobs.has_value(); }
  /// Whether its tokens must be those that plain decoding would draw.
  bool is_reproducible() const { return options_.seed || sampler_.settings().temperature == 0; }

  const Sampler& sampler() const { return sampler_; }
  const Result& result() const { return result_; }

 private:
  /// Whether some logits of the prompt are still to be reported.
  bool scores_prompt() const {
    return (options_.on_prompt_logits || options_.prompt_logprobs) && reported_ < std::ssize(result_.prompt_tokens);
  }
  bool is_stop_token(TokenId id) const { return std::ranges::find(stop_tokens_, id) != stop_tokens_.end(); }
  void score(const LogitRows& rows);
  /// Advances the constraint, and says whether nothing may follow.
  bool constrain(TokenId token);

  int64_t max_tokens_;
  int64_t vocabulary_;
  Sampler sampler_;
  GenerateOptions options_;
  std::vector<TokenId> stop_tokens_;
  std::optional<TextStream> text_;  // absent without a tokenizer
  std::unique_ptr<ConstraintState> constraint_;
  int64_t mask_words_ = 0;
  std::vector<uint32_t> masks_;
  int64_t reported_ = 0;                // positions of the prompt
  std::optional<double> submitted_ms_;  // until it begins
  Result result_;
  std::deque<Piece> pieces_;
  std::exception_ptr error_;
};

/// Throws if `sample` gave this token for logits that are not finite.
void require_finite(TokenId token, int64_t position);

}  // namespace treadle
