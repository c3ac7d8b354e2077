// The model. This one definition trains, prefills and decodes.
#include <treadle/models/decoder_builder.h>
#include <treadle/models/families/llama.h>
#include <treadle/models/layer_config.h>

#include <cmath>

#include "sigmoid_llama.h"

using namespace treadle;

namespace sigmoid_llama {
namespace {

class SigmoidAttention {
 public:
  SigmoidAttention(const Weights& weights, const AttentionOptions& options, const Rope& rope, const Scoring& scoring)
      : options_(options),
        rope_(rope),
        scoring_(scoring),
        query_(weights / "q_proj", {.in = options.hidden, .out = options.heads * options.head_width}),
        key_(weights / "k_proj", {.in = options.hidden, .out = options.kv_heads * options.head_width}),
        value_(weights / "v_proj", {.in = options.hidden, .out = options.kv_heads * options.head_width}),
        output_(weights / "o_proj", {.in = options.heads * options.head_width, .out = options.hidden}) {}

  /// What the engine keeps for each token of this layer.
  CacheSpec cache_spec() const {
    return {.kv_heads = options_.kv_heads, .key_width = options_.head_width, .value_width = options_.head_width};
  }

  Tensor operator()(const Tensor& x, const Batch& batch) const {  // x: [tokens, hidden]
    const Shape by_head = {x.size(0), -1, options_.head_width};
    const QueryKeyValue heads = {query_(x, batch).reshape(by_head), key_(x, batch).reshape(by_head),
                                 value_(x, batch).reshape(by_head)};
    const Tensor mixed = batch.is_packed() ? attend_packed(heads, batch) : attend_cached(heads, batch);
    return output_(mixed.reshape({x.size(0), -1}), batch);
  }

 private:
  Tensor attend_packed(const QueryKeyValue& x, const Batch& batch) const {
    const auto turn = [&](const Tensor& y) { return rope(y, batch.positions, rope_.frequencies, rope_.attributes); };
    return packed_attention({turn(x.query), turn(x.key), x.value}, batch.sequence_starts, scoring_);
  }

  Tensor attend_cached(const QueryKeyValue& x, const Batch& batch) const {
    const KvPages& cache = batch.cache[options_.cache];
    const Tensor query =
        rope_write_cache(x, batch.positions, rope_.frequencies, batch.write_slots, cache, rope_.attributes);
    return cached_attention(query, cache, {batch.positions, batch.sequence_starts, batch.page_table}, scoring_);
  }

  AttentionOptions options_;
  Rope rope_;
  Scoring scoring_;
  Linear query_, key_, value_, output_;
};

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  require_plain_transformer(config);
  const auto epsilon = static_cast<float>(config.positive("rms_norm_eps"));
  const int64_t length = config.size("max_position_embeddings", most_positions);
  const MlpOptions mlp = read_mlp(config);
  AttentionOptions heads = read_heads(config);
  const Rope rope(weights, read_rope(config, heads.head_width));
  // With this bias, the weights of a full context start with a sum near 1, as a softmax's have.
  const Scoring scoring = {.scale = 1 / std::sqrt(static_cast<float>(heads.head_width)),
                           .bias = -std::log(static_cast<float>(length))};

  const auto block = [&](const Weights& own, int64_t layer) -> ResidualBlock::Parts {
    heads.cache = layer;
    return {.mixer_norm = Norm::rms(own / "input_layernorm", mlp.hidden, epsilon),
            .mixer = SigmoidAttention(own / "self_attn", heads, rope, scoring),
            .mlp_norm = Norm::rms(own / "post_attention_layernorm", mlp.hidden, epsilon),
            .mlp = GatedMlp(own / "mlp", mlp)};
  };
  return build_decoder(config, weights, {.block = block, .trained_length = length, .epsilon = epsilon});
}

}  // namespace

void register_architecture() {
  treadle::register_architecture({.name = "sigmoid_llama", .defaults = families::llama_defaults(), .build = build});
}

}  // namespace sigmoid_llama
