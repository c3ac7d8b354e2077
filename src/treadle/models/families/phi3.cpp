// Phi-3, Phi-3.5, Phi-4 and Phi-4-mini: Llama with fused projections, and perhaps partial RoPE, LongRoPE or a window.
#include <algorithm>

#include "treadle/models/decoder_builder.h"
#include "treadle/models/families/built_in.h"
#include "treadle/models/families/llama.h"
#include "treadle/models/layer_config.h"
#include "treadle/models/saving/gguf_export.h"

namespace treadle::families {
namespace {

/// Several checkpoints name a window that no sequence reaches, and GGUF writes 0 for none.
int64_t read_window(const ModelConfig& config, int64_t trained_length) {
  if (config.number("sliding_window", 0) == 0 || !config.flag("use_sliding_window", true)) return 0;
  const int64_t window = config.size("sliding_window", most_positions);
  return window < std::max(trained_length, config.context()) ? window : 0;
}

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  require_plain_transformer(config);
  const auto epsilon = static_cast<float>(config.positive("rms_norm_eps"));
  const MlpOptions mlp = read_mlp(config);
  AttentionOptions attention = read_heads(config);
  const RopeOptions rope = read_partial_rope(config, attention.head_width);
  const int64_t trained_length = read_trained_length(config, rope);
  attention.rope = Rope(weights, rope);
  attention.window = read_window(config, trained_length);

  const auto block = [&](const Weights& own, int64_t layer) -> ResidualBlock::Parts {
    attention.cache = layer;
    return {.mixer_norm = Norm::rms(own / "input_layernorm", mlp.hidden, epsilon),
            .mixer = Attention(own / "self_attn.qkv_proj", own / "self_attn.o_proj", attention),
            .mlp_norm = Norm::rms(own / "post_attention_layernorm", mlp.hidden, epsilon),
            .mlp = GatedMlp(own / "mlp.gate_up_proj", own / "mlp.down_proj", mlp)};
  };
  return build_decoder(config, weights, {.block = block, .trained_length = trained_length, .epsilon = epsilon});
}

/// Both lists of LongRoPE are kept, and the context chooses one.
void state_long_rope(ModelConfig config, int64_t head_width, Json& fields) {
  for (const auto& [list, context] : {std::pair{"short_factor", int64_t{1}}, {"long_factor", most_positions}}) {
    config.set_context(context);
    const auto scaling = std::get<PairScaling>(read_partial_rope(config, head_width).scaling);
    fields.set(std::string("rope_parameters.") + list,
               Json::array_of(std::vector<double>(scaling.factors.begin(), scaling.factors.end())));
    fields.set("rope_parameters.attention_factor", scaling.magnitude);
  }
}

Json gguf_fields(const ModelConfig& config) {
  const int64_t head_width = read_heads(config).head_width;
  RopeOptions rope = read_partial_rope(config, head_width);
  const bool is_long = std::holds_alternative<PairScaling>(rope.scaling);
  if (is_long) rope.scaling = LinearScaling{};
  require_in_gguf(config, rope_key(config), std::holds_alternative<LinearScaling>(rope.scaling));
  Json fields = llama_fields(config, {.rope = rope});
  if (is_long) state_long_rope(config, head_width, fields);
  fields.set("original_max_position_embeddings", config.size("original_max_position_embeddings", most_positions));
  fields.set("sliding_window", read_window(config, most_positions));
  return fields;
}

}  // namespace

Architecture phi3() {
  const GgufForm gguf = {
      .name = "phi3",
      .keys = {{"rope.scaling.original_context_length", "original_max_position_embeddings"},
               {"rope.scaling.attn_factor", "rope_parameters.attention_factor"}},
      .tensors = {{"blk.*.attn_qkv", "layers.*.self_attn.qkv_proj"}, {"blk.*.ffn_up", "layers.*.mlp.gate_up_proj"}},
  };
  return {.name = "phi3",
          .defaults = llama_defaults({{"vocab_size", 32064},
                                      {"hidden_size", 3072},
                                      {"intermediate_size", 8192},
                                      {"max_position_embeddings", 4096},
                                      {"original_max_position_embeddings", 4096},
                                      {"rms_norm_eps", 1e-5}}),
          .build = build,
          .gguf = gguf,
          .model_class = "Phi3ForCausalLM",
          .to_gguf = [] { return GgufExport{.fields = gguf_fields}; }};
}

}  // namespace treadle::families
