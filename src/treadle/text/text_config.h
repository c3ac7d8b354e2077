#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "treadle/text/chat_template.h"
#include "treadle/text/tokenizer.h"

namespace treadle {

/// How a checkpoint asks to be sampled. The initial values mean greedy decoding, as in transformers.
struct SamplingDefaults {
  float temperature = 0;  // 0 is greedy
  int32_t top_k = 0;      // 0 keeps all
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;
};

enum class Pooling { first, max, mean, mean_sqrt_length, weighted_mean, last };

/// What an encoder's checkpoint says of its texts and of its output.
struct EncoderConfig {
  int64_t hidden = 0;
  int64_t token_types = 2;
  std::vector<Pooling> pooling = {Pooling::mean};  // an embedding is their results, end to end
  bool normalizes = false;
  bool lowercases = false;
  std::string prompt;               // goes before every text
  std::vector<std::string> labels;  // of its classification head; empty for a model that embeds
  bool sigmoid_scores = true;

  /// The length of an embedding.
  int64_t dimensions() const { return hidden * std::ssize(pooling); }
};

/// Everything that a checkpoint says about its text.
struct TextConfig {
  std::optional<Tokenizer> tokenizer;
  std::optional<ChatTemplate> chat_template;
  std::vector<TokenId> stop_tokens;
  SamplingDefaults sampling;
  std::optional<EncoderConfig> encoder;  // `load_model` sets it for a model that does not generate
};

}  // namespace treadle
