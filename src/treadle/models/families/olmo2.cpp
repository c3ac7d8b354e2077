// OLMo 2: Llama with the norms after attention and the MLP, not before them, and with one norm over all heads of the
// query and one over those of the key.
#include "treadle/models/decoder_builder.h"
#include "treadle/models/families/built_in.h"
#include "treadle/models/families/llama.h"
#include "treadle/models/saving/gguf_export.h"

namespace treadle::families {
namespace {

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  require_plain_transformer(config);
  config.refuse_unless("sliding_window");  // GGUF gives OLMo 3 this family's name
  const auto epsilon = static_cast<float>(config.positive("rms_norm_eps"));
  AttentionOptions heads = read_heads(config);
  heads.qkv_bias = heads.output_bias = config.flag("attention_bias");
  heads.head_norm_epsilon = epsilon;
  heads.norms_span_heads = true;
  const RopeOptions rope = read_rope(config, heads.head_width);

  const auto block = [&](const Weights& own, int64_t layer) -> ResidualBlock::Parts {
    AttentionOptions attention = heads;
    attention.rope = Rope(own, rope);
    attention.cache = layer;
    return {.mixer = Attention(own / "self_attn", attention),
            .mlp = GatedMlp(own / "mlp", read_mlp(config)),
            .mixer_output_norm = Norm::rms(own / "post_attention_layernorm", heads.hidden, epsilon),
            .mlp_output_norm = Norm::rms(own / "post_feedforward_layernorm", heads.hidden, epsilon)};
  };
  return build_decoder(config, weights,
                       {.block = block, .trained_length = read_trained_length(config, rope), .epsilon = epsilon});
}

Json gguf_fields(const ModelConfig& config) {
  require_in_gguf(config, "attention_bias", !config.flag("attention_bias"));
  return llama_fields(config);
}

}  // namespace

Architecture olmo2() {
  return {.name = "olmo2",
          .defaults = llama_defaults({{"vocab_size", 50304}, {"rms_norm_eps", 1e-5}}),
          .build = build,
          .gguf = {.name = "olmo2",
                   .tensors = {{"blk.*.post_attention_norm", "layers.*.post_attention_layernorm"},
                               {"blk.*.post_ffw_norm", "layers.*.post_feedforward_layernorm"}}},
          .model_class = "Olmo2ForCausalLM",
          .to_gguf = [] { return GgufExport{.fields = gguf_fields}; }};
}

}  // namespace treadle::families
