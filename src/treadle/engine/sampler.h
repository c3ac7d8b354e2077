#pragma once

#include <unordered_map>
#include <vector>

#include "treadle/engine/request.h"
#include "treadle/text/text_config.h"

namespace treadle {

struct SamplingSettings {
  float temperature = 0;
  int32_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;
  float frequency_penalty = 0;
  float presence_penalty = 0;
  uint64_t seed = 0;
};

/// What sampling needs to know of one request: its settings, and the tokens that a bias or a penalty touches.
class Sampler {
 public:
  struct Entry {
    TokenId id = 0;
    float bias = 0;
    int32_t prompt_count = 0;
    int32_t output_count = 0;
  };

  /// Refuses a value that is out of range. `vocabulary` is how many tokens can be sampled.
  Sampler(const Request& request, const SamplingDefaults& defaults, int64_t vocabulary);

  /// Notes a generated token.
  void accept(TokenId id);

  const SamplingSettings& settings() const { return settings_; }
  /// Empty without a bias or a penalty.
  const std::vector<Entry>& entries() const { return entries_; }
  /// Whether a penalty depends on the generated tokens.
  bool counts_output() const;

 private:
  Entry& entry(TokenId id);

  SamplingSettings settings_;
  std::vector<Entry> entries_;
  std::unordered_map<TokenId, size_t> places_;
};

}  // namespace treadle
