// Mamba-2: a stack of selective scans, with no attention and no MLP.
#include "treadle/models/checkpoint_edits.h"
#include "treadle/models/decoder_builder.h"
#include "treadle/models/families/built_in.h"
#include "treadle/models/layer_config.h"
#include "treadle/models/recurrent_config.h"
#include "treadle/models/saving/folder_config.h"
#include "treadle/models/saving/gguf_export.h"

namespace treadle::families {
namespace {

ScanKeys scan_keys() {
  return {.heads = "num_heads",
          .key_heads = "n_groups",
          .key_width = "state_size",
          .value_width = "head_dim",
          .taps = "conv_kernel",
          .expansion = "expand"};
}

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  require_plain_transformer(config);
  config.refuse_unless("rms_norm", true);
  Mamba2Options mamba = read_mamba2(config, scan_keys());
  mamba.bias = config.flag("use_bias");
  mamba.filter_bias = config.flag("use_conv_bias");
  mamba.epsilon = static_cast<float>(config.positive("layer_norm_epsilon"));

  const auto block = [&](const Weights& own, int64_t layer) -> ResidualBlock::Parts {
    mamba.state = layer;
    return {.mixer_norm = Norm::rms(own / "norm", mamba.sizes.hidden, mamba.epsilon),
            .mixer = Mamba2(own / "mixer", mamba)};
  };
  return build_decoder(config, weights,
                       {.block = block, .epsilon = mamba.epsilon, .embedding = "embeddings", .norm = "norm_f"});
}

void adapt_safetensors(Checkpoint& checkpoint) {
  rename_tensors(checkpoint, "backbone.embedding.", "embeddings.");  // the authors' own spelling
  rename_tensors(checkpoint, "backbone.", "");
}

void adapt_gguf(Checkpoint& checkpoint) {
  restore_recurrent_layers(checkpoint, "linear_attention");
  checkpoint.config.set("layer_norm_epsilon", checkpoint.config.positive("rms_norm_eps"));
  checkpoint.config.set("use_bias", checkpoint.tensors.contains("layers.0.mixer.in_proj.bias"));
  checkpoint.config.set("use_conv_bias", checkpoint.tensors.contains("layers.0.mixer.conv1d.bias"));
}

GgufForm gguf_form() {
  GgufForm form = {
      .name = "mamba2", .keys = scan_keys().gguf_keys(), .tensors = mamba2_gguf_tensors("mixer"), .adapt = adapt_gguf};
  form.tensors.insert(form.tensors.end(),
                      {{"token_embd", "embeddings"}, {"output_norm", "norm_f"}, {"blk.*.attn_norm", "layers.*.norm"}});
  return form;
}

Json gguf_fields(const ModelConfig& config) {
  require_in_gguf(config, "use_bias", !config.flag("use_bias"));
  require_in_gguf(config, "use_conv_bias", config.flag("use_conv_bias"));
  Json fields =
      Json::Object{{"max_position_embeddings", 1 << 20},  // GGUF needs a number, though the model has no limit
                   {"hidden_size", config.size("hidden_size")},
                   {"num_hidden_layers", config.size("num_hidden_layers")},
                   {"vocab_size", config.size("vocab_size")},
                   {"intermediate_size", 0},
                   {"num_attention_heads", config.size("num_heads")},  // some llama.cpp versions size in_proj by it
                   {"rms_norm_eps", config.positive("layer_norm_epsilon")}};
  state_mamba2(config, scan_keys(), fields);
  return fields;
}

void arrange_for_gguf(const ModelConfig& config, SourceTensors& tensors) {
  arrange_recurrent_layers(tensors, config.size(scan_keys().key_heads));
}

void to_folder(const ModelConfig& config, Json& fields) {
  erase_fields(fields, {"layer_types", "max_position_embeddings", "intermediate_size", "num_attention_heads",
                        "rms_norm_eps", "attention_bias", "mlp_bias"});
  state_scan_width(config, scan_keys(), fields);
}

}  // namespace

Architecture mamba2() {
  return {.name = "mamba2",
          .defaults = {{"vocab_size", 32768},
                       {"hidden_size", 4096},
                       {"num_hidden_layers", 64},
                       {"num_heads", 128},
                       {"head_dim", 64},
                       {"state_size", 128},
                       {"n_groups", 8},
                       {"expand", 2},
                       {"conv_kernel", 4},
                       {"use_conv_bias", true},
                       {"hidden_act", "silu"},
                       {"layer_norm_epsilon", 1e-5}},
          .build = build,
          .adapt_safetensors = adapt_safetensors,
          .gguf = gguf_form(),
          .published = {.prefix = "backbone."},
          .model_class = "Mamba2ForCausalLM",
          .to_gguf = [] { return GgufExport{.fields = gguf_fields, .tensors = arrange_for_gguf}; },
          .to_folder = to_folder};
}

}  // namespace treadle::families
