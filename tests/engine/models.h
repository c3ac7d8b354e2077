// Models for the engine's tests.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "treadle/engine/engine.h"
#include "treadle/text/text_config.h"

namespace treadle::testing {

/// The tiny chat fixture, loaded once: 300 tokens, 320 logits, a context of 256, and the stop tokens 0 and 2.
const LoadedModel& chat_model();

/// The same model with other text settings.
LoadedModel with_text(LoadedModel model, const std::function<void(TextConfig&)>& change);

/// A model whose logits are the row of `table` for the last token. It has no tokenizer.
LoadedModel table_model(const std::vector<std::vector<float>>& table, int64_t context = 64);

/// A table model with the chat fixture's text settings, which greedily follows each token of `script` with the next.
LoadedModel scripted_model(const std::vector<TokenId>& script);

inline constexpr int decoder_vocabulary = 50;

struct DecoderOptions {
  DType format = DType::f32;
  int64_t hidden = 64;
  int64_t layers = 2;
  std::optional<TokenId> poisoned;  // a token whose embedding is NaN
  int64_t window = 0;               // of the first layer
  bool recurrent = false;           // adds a layer with a state
  int64_t vocabulary = decoder_vocabulary;
};

/// A Llama-like model with seeded weights, unequal head counts and a context of 384. It has no tokenizer.
LoadedModel random_decoder(const std::shared_ptr<Backend>& backend, const DecoderOptions& options);

/// The kinds of cache, for tests that run on each.
struct CacheKind {
  const char* name;
  DecoderOptions options;

  /// A random decoder with a tokenizer, the chat fixture's, and no stop token.
  LoadedModel model() const;
};

inline const CacheKind cache_kinds[] = {{"dense", {.hidden = 32}},
                                        {"windowed", {.hidden = 32, .window = 9}},
                                        {"recurrent", {.hidden = 32, .recurrent = true}},
                                        {"all", {.hidden = 32, .layers = 3, .window = 40, .recurrent = true}}};

/// Allows the tokens for which `rule`(the output so far, token) holds, of the first 64.
std::shared_ptr<const Constraint> constraint_of(std::function<bool(const std::vector<TokenId>&, TokenId)> rule);

/// Seeded ids, none of them 0.
std::vector<TokenId> random_ids(int64_t count, unsigned seed);

}  // namespace treadle::testing
