// Granite: Llama with multipliers on the embedding, the scores, each residual branch and the logits, and perhaps
// experts. In Granite 4 most layers are Mamba-2's, the others mostly have no RoPE, and a shared MLP joins the experts.
#include <algorithm>

#include <cmath>

#include "treadle/models/checkpoint_edits.h"
#include "treadle/models/decoder_builder.h"
#include "treadle/models/expert_config.h"
#include "treadle/models/families/built_in.h"
#include "treadle/models/families/llama.h"
#include "treadle/models/layer_config.h"
#include "treadle/models/recurrent_config.h"
#include "treadle/models/saving/folder_config.h"
#include "treadle/models/saving/gguf_export.h"

namespace treadle::families {
namespace {

ScanKeys scan_keys() {
  return {.heads = "mamba_n_heads",
          .key_heads = "mamba_n_groups",
          .key_width = "mamba_d_state",
          .value_width = "mamba_d_head",
          .taps = "mamba_d_conv",
          .expansion = "mamba_expand"};
}

bool is_hybrid(const ModelConfig& config) { return config.text("model_type") == "granitemoehybrid"; }
bool has_experts(const ModelConfig& config) { return config.number("num_local_experts", 0) != 0; }

float multiplier(const ModelConfig& config, std::string_view key) {
  return static_cast<float>(config.positive(key, 1));
}

std::vector<bool> read_layers(const ModelConfig& config) {
  if (is_hybrid(config) && config.has("layer_types"))
    return read_recurrent_layers(config, {"linear_attention", "mamba"});
  return std::vector<bool>(config.size("num_hidden_layers", most_layers), is_hybrid(config));
}

Mamba2Options read_mamba(const ModelConfig& config, float epsilon) {
  Mamba2Options mamba = read_mamba2(config, scan_keys());
  mamba.bias = config.flag("mamba_proj_bias");
  mamba.filter_bias = config.flag("mamba_conv_bias");
  mamba.epsilon = epsilon;
  return mamba;
}

std::optional<RopeOptions> read_positions(const ModelConfig& config, int64_t head_width) {
  constexpr std::string_view key = "position_embedding_type";
  if (!is_hybrid(config)) return read_rope(config, head_width);
  if (!config.has(key) || config.text(key) == "nope") return std::nullopt;
  if (config.text(key) != "rope") config.refuse(key, "It has rope and nope.");
  return read_rope(config, head_width);
}

FeedForward make_mlp(const ModelConfig& config, const Weights& weights) {
  constexpr std::string_view shared_key = "shared_intermediate_size";
  const int64_t shared = config.number(shared_key, 0) != 0 ? config.size(shared_key) : 0;
  if (has_experts(config)) {
    config.refuse_unless("mlp_bias", false);
    MixtureOptions mixture = read_mixture(config, {.intermediate = "intermediate_size"});
    mixture.shared_intermediate = shared;
    return MixtureOfExperts(weights, mixture);
  }
  MlpOptions mlp = read_mlp(config, "hidden_act", config.flag("mlp_bias"));
  if (shared != 0) mlp.intermediate = shared;
  return GatedMlp(weights, mlp);
}

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  require_plain_transformer(config, {"attention_multiplier", "embedding_multiplier", "residual_multiplier",
                                     "logits_scaling", "num_local_experts"});
  config.refuse_unless("normalization_function", "rmsnorm");
  const std::vector<bool> recurrent = read_layers(config);
  const auto epsilon = static_cast<float>(config.positive("rms_norm_eps"));
  AttentionOptions attention = read_heads(config);
  attention.qkv_bias = attention.output_bias = config.flag("attention_bias");
  if (config.has("attention_multiplier")) attention.scale = multiplier(config, "attention_multiplier");
  const std::optional<RopeOptions> rope = read_positions(config, attention.head_width);
  if (rope) attention.rope = Rope(weights, *rope);

  const auto mixer = [&](const Weights& own, int64_t layer) -> Mixer {
    attention.cache = layer;
    if (!recurrent[layer]) return Attention(own / "self_attn", attention);
    Mamba2Options mamba = read_mamba(config, epsilon);
    mamba.state = layer;
    return Mamba2(own / "mamba", mamba);
  };
  const auto block = [&](const Weights& own, int64_t layer) -> ResidualBlock::Parts {
    return {.mixer_norm = Norm::rms(own / "input_layernorm", attention.hidden, epsilon),
            .mixer = mixer(own, layer),
            .mlp_norm = Norm::rms(own / "post_attention_layernorm", attention.hidden, epsilon),
            .mlp = make_mlp(config, own / "mlp"),
            .scale = multiplier(config, "residual_multiplier")};
  };
  return build_decoder(config, weights,
                       {.block = block,
                        .trained_length = read_trained_length(config, rope.value_or(RopeOptions{})),
                        .epsilon = epsilon,
                        .scales = {.embedding = multiplier(config, "embedding_multiplier"),
                                   .logits = 1 / multiplier(config, "logits_scaling")}});
}

/// Granite's MLPs take the names that other families' have, and that GGUF's translate to.
void adapt_safetensors(Checkpoint& checkpoint) {
  rename_tensors(checkpoint, ".block_sparse_moe.", ".mlp.");
  rename_tensors(checkpoint, ".mlp.router.layer.", ".mlp.gate.");
  rename_tensors(checkpoint, ".mlp.router.", ".mlp.gate.");
  rename_tensors(checkpoint, ".mlp.input_linear.weight", ".mlp.experts.gate_up_proj");
  rename_tensors(checkpoint, ".mlp.output_linear.weight", ".mlp.experts.down_proj");
  const std::string shared = has_experts(checkpoint.config) ? ".mlp.shared_experts." : ".mlp.";
  rename_tensors(checkpoint, ".shared_mlp.output_linear.", shared + "down_proj.");
  split_tensors(checkpoint, ".shared_mlp.input_linear.", shared + "gate_proj.", shared + "up_proj.");
  if (checkpoint.config.has("layers_block_type")) {
    checkpoint.config.set("layer_types", checkpoint.config.fields().at("layers_block_type"));
  }
}

/// The path within a block of the MLP that transformers calls `shared_mlp`, or nothing where there is none.
std::string shared_mlp_path(const ModelConfig& config) {
  if (!is_hybrid(config) && config.number("shared_intermediate_size", 0) == 0) return "";
  return has_experts(config) ? ".mlp.shared_experts." : ".mlp.";
}

void publish(const ModelConfig& config, TensorPlan& plan) {
  if (const std::string shared = shared_mlp_path(config); !shared.empty()) {
    for (const std::string& layer : stems_of(plan, shared + "gate_proj.weight")) {
      PlannedTensor both = stack_pairs(take_tensor(plan, layer + shared + "gate_proj.weight"),
                                       take_tensor(plan, layer + shared + "up_proj.weight"), 1);
      both.shape.erase(both.shape.begin());
      plan[layer + ".shared_mlp.input_linear.weight"] = both;
    }
    rename_tensors(plan, shared + "down_proj.", ".shared_mlp.output_linear.");
  }
  fuse_experts(plan);
  rename_tensors(plan, ".mlp.experts.gate_up_proj", ".block_sparse_moe.input_linear.weight");
  rename_tensors(plan, ".mlp.experts.down_proj", ".block_sparse_moe.output_linear.weight");
  rename_tensors(plan, ".mlp.gate.", ".block_sparse_moe.router.layer.");
}

void publish_linear(const ModelConfig& config, PublishedLinear& linear) {
  const std::string shared = shared_mlp_path(config);
  const size_t found = linear.module.find(shared);
  if (shared.empty() || found == std::string::npos) return;
  const std::string part = linear.module.substr(found + shared.size());
  linear.module.resize(found);
  linear.module += part == "down_proj" ? ".shared_mlp.output_linear" : ".shared_mlp.input_linear";
  if (part == "down_proj") return;
  for (int64_t& row : linear.rows) row += part == "up_proj" ? linear.out : 0;
  linear.out *= 2;
}

/// A Granite 4 with attention alone is stored as an older Granite, but still with a list of KV head counts.
void adapt_gguf(Checkpoint& checkpoint) {
  restore_recurrent_layers(checkpoint, "linear_attention");
  restore_rotary_rows(checkpoint);
  ModelConfig& config = checkpoint.config;
  config.set("position_embedding_type", config.flag("uses_rope", true) ? "rope" : "nope");
  config.set("mamba_proj_bias", has_tensor_ending(checkpoint, ".mamba.in_proj.bias"));
  config.set("mamba_conv_bias", has_tensor_ending(checkpoint, ".mamba.conv1d.bias"));
  config.set("attention_bias", has_tensor_ending(checkpoint, ".q_proj.bias"));
}

void state_hybrid(const ModelConfig& config, Json& fields) {
  const std::vector<bool> recurrent = read_layers(config);
  const bool turns = read_positions(config, read_heads(config).head_width).has_value();
  if (turns && std::find(recurrent.begin(), recurrent.end(), true) == recurrent.end()) {
    return fields.set("model_type", has_experts(config) ? "granitemoe" : "granite");
  }
  require_in_gguf(config, "mamba_proj_bias", !config.flag("mamba_proj_bias"));
  require_in_gguf(config, "mamba_conv_bias", config.flag("mamba_conv_bias"));
  fields.set("uses_rope", turns);
  state_mamba2(config, scan_keys(), fields);
  state_recurrent_layers(recurrent, fields);
}

Json gguf_fields(const ModelConfig& config) {
  Json fields = llama_fields(config);
  for (const char* key : {"attention_multiplier", "embedding_multiplier", "residual_multiplier", "logits_scaling"}) {
    if (config.has(key) || key != std::string_view("attention_multiplier")) fields.set(key, config.positive(key, 1));
  }
  const bool shared = config.number("shared_intermediate_size", 0) != 0;
  if (has_experts(config)) {
    for (const char* key : {"num_local_experts", "num_experts_per_tok"}) fields.set(key, config.size(key));
  }
  if (shared) fields.set("shared_intermediate_size", config.size("shared_intermediate_size"));
  if (shared && !has_experts(config)) fields.set("intermediate_size", config.size("shared_intermediate_size"));
  if (is_hybrid(config)) state_hybrid(config, fields);
  return fields;
}

void arrange_for_gguf(const ModelConfig& config, SourceTensors& tensors) {
  interleave_rotary_rows(config, tensors);
  if (is_hybrid(config)) arrange_recurrent_layers(tensors, config.size(scan_keys().key_heads));
}

void to_folder(const ModelConfig& config, Json& fields) {
  ModelConfig turning = config;
  if (!config.section("rope_parameters").has("rope_theta")) turning.set("rope_theta", 10000);
  state_attention(turning, fields);
  erase_fields(fields, {"uses_rope", "num_experts"});
  const double usual_scale = 1 / std::sqrt(static_cast<double>(read_heads(config).head_width));
  state_if_absent(config, fields, "attention_multiplier", usual_scale);
  // Only Granite 4 has an MLP of that name, even where GGUF calls the model an older Granite.
  const bool has_shared = config.number("shared_intermediate_size", 0) != 0;
  if (!has_shared && config.text("model_type") != "granitemoehybrid") {
    return erase_fields(fields, {"layer_types", "position_embedding_type", "mamba_proj_bias", "mamba_conv_bias"});
  }
  fields.set("model_type", "granitemoehybrid");
  for (const char* key : {"num_local_experts", "num_experts_per_tok"}) state_if_absent(config, fields, key, 0);
  if (!has_shared) {
    if (config.number("num_local_experts", 0) != 0) config.reject("shared_intermediate_size", "a folder needs it");
    fields.set("shared_intermediate_size", config.size("intermediate_size"));
  }
  if (config.number("ssm_inner_size", 0) != 0) return state_scan_width(config, scan_keys(), fields);
  fields.set("mamba_n_heads", 1);  // transformers checks it, though no layer has a scan
}

Architecture relative(const std::string& name, const std::string& model_class, const Json::Object& defaults) {
  Architecture architecture = {.name = name,
                               .defaults = llama_defaults(defaults),
                               .build = build,
                               .adapt_safetensors = adapt_safetensors,
                               .gguf = {.name = name,
                                        .keys = {{"logit_scale", "logits_scaling"},
                                                 {"expert_shared_feed_forward_length", "shared_intermediate_size"}},
                                        .adapt = adapt_gguf},
                               .published = {.tensors = publish, .linear = publish_linear},
                               .model_class = model_class,
                               .to_gguf = [] { return GgufExport{.fields = gguf_fields, .tensors = arrange_for_gguf}; },
                               .to_folder = to_folder};
  architecture.defaults.emplace_back("attention_multiplier", 1);
  return architecture;
}

}  // namespace

Architecture granite() { return relative("granite", "GraniteForCausalLM", {}); }

Architecture granite_moe() {
  return relative("granitemoe", "GraniteMoeForCausalLM", {{"num_local_experts", 8}, {"num_experts_per_tok", 2}});
}

Architecture granite_hybrid() {
  Architecture architecture = relative("granitemoehybrid", "GraniteMoeHybridForCausalLM",
                                       {{"num_local_experts", 8},
                                        {"num_experts_per_tok", 2},
                                        {"shared_intermediate_size", 1024},
                                        {"mamba_n_heads", 128},
                                        {"mamba_n_groups", 1},
                                        {"mamba_d_state", 256},
                                        {"mamba_d_conv", 4},
                                        {"mamba_expand", 2},
                                        {"mamba_conv_bias", true}});
  GgufForm& form = architecture.gguf;
  form.name = "granitehybrid";
  for (const Rename& key : scan_keys().gguf_keys()) form.keys.push_back(key);
  form.keys.push_back({"rope.scaling.finetuned", "uses_rope"});
  form.tensors = mamba2_gguf_tensors("mamba");
  return architecture;
}

}  // namespace treadle::families
