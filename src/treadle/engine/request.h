// What is asked of the engine, and what comes back.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/text/tokenizer.h"

namespace treadle {

class Constraint;

/// The model's own logits for consecutive positions of a prompt. They are valid during the callback.
struct LogitRows {
  int64_t first_position = 0;
  int64_t rows = 0;
  int64_t vocabulary = 0;
  std::span<const float> values;  // [rows, vocabulary]

  /// What the model expects after the token at first_position + index.
  std::span<const float> row(int64_t index) const { return values.subspan(index * vocabulary, vocabulary); }
};

struct GenerateOptions {
  /// Unset runs to a stop or to the end of the context. 0 computes the prompt and samples nothing.
  std::optional<int64_t> max_tokens;
  /// The name of one of the model's adapters, or an empty one for the model alone. Unset is its first, if it has any.
  std::optional<std::string> adapter;

  // Each of these five comes from the checkpoint where it is unset.
  std::optional<float> temperature;  // 0 is greedy
  std::optional<int32_t> top_k;      // 0 keeps all
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;  // on the tokens of the prompt and the output

  float frequency_penalty = 0;  // these two on the tokens of the output
  float presence_penalty = 0;
  std::map<TokenId, float> logit_bias;
  std::optional<uint64_t> seed;  // unset draws one

  std::vector<std::string> stop;  // strings that end the text, and are left out of it
  bool ignore_eos = false;        // goes on past the model's stop tokens

  /// Allows only some tokens at each position. A stop token then ends the request even with `ignore_eos`.
  std::shared_ptr<const Constraint> constraint;

  /// Asks for each generated token's log probability, and for that many of the likeliest tokens (0 to 20).
  std::optional<int32_t> logprobs;
  /// The same for the prompt's tokens. The whole prompt is then computed, whatever is cached.
  std::optional<int32_t> prompt_logprobs;

  /// From -100 to 100. The higher is served first and preempted last, but waiting raises a request: none starves.
  int32_t priority = 0;

  /// Starts from the longest prefix of this prompt that is cached. It changes no answer.
  bool reuse_cache = true;
  /// With `reuse_cache`, also caches this request's tokens for others.
  bool keep_cached = true;

  /// Receives the logits of every position of the prompt, in order, a few rows at a time. The whole prompt is then
  /// computed, whatever is cached. What it throws fails this request.
  std::function<void(const LogitRows&)> on_prompt_logits;
};

struct Request {
  std::vector<TokenId> prompt;
  GenerateOptions options;
  bool starts_text = false;  // the output begins a new text, as a chat answer does, and does not continue the prompt's
};

struct TokenLogprob {
  TokenId token = 0;
  float logprob = 0;
};

/// One position under the model's own distribution: before any bias, penalty, constraint or temperature.
struct Logprobs {
  TokenLogprob chosen;
  std::vector<TokenLogprob> top;  // the likeliest first
};

/// One generated token.
struct Piece {
  TokenId token = 0;
  std::string text;  // whole UTF-8; empty while text is held back, or where the model has no tokenizer
  std::optional<Logprobs> logprobs;
};

enum class FinishReason {
  stop,    // a stop token, a stop string or the end of a constraint
  length,  // max_tokens, or the end of the context
  cancelled,
  failed,
};

/// "stop", "length", ...
std::string_view name(FinishReason reason);

struct DraftCounts {
  int64_t proposed = 0;
  int64_t accepted = 0;
};

/// What a request has produced so far.
struct Result {
  std::vector<TokenId> prompt_tokens;
  std::vector<TokenId> tokens;  // with the stop token, if one ended it
  std::string text;             // the pieces, joined
  std::optional<FinishReason> finish_reason;
  std::optional<std::string> stop_string;  // the one that ended it
  int64_t cached_tokens = 0;               // those of the prompt that were not computed again
  uint64_t seed = 0;
  double prompt_ms = 0;  // the steps that computed the prompt, the last of which gave the first token
  double decode_ms = 0;  // the steps that gave the other tokens.size() - 1
  double queue_ms = 0;   // from submission to its first step
  int64_t preemptions = 0;
  DraftCounts draft;
  /// [i] is for prompt token i + 1, since nothing predicts the first. Complete before the first piece.
  std::vector<Logprobs> prompt_logprobs;
};

}  // namespace treadle
