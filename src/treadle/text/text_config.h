#pragma once

#include <cstdint>
#include <optional>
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

/// Everything that a checkpoint says about its text.
struct TextConfig {
  std::optional<Tokenizer> tokenizer;
  std::optional<ChatTemplate> chat_template;
  std::vector<TokenId> stop_tokens;
  SamplingDefaults sampling;
};

}  // namespace treadle
