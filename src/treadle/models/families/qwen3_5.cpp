// Qwen3.5, and its successors of the same shape: three gated DeltaNet layers to each layer of gated attention with
// partial RoPE, before a gated MLP or experts with a gated shared one.
#include <algorithm>

#include "treadle/models/checkpoint_edits.h"
#include "treadle/models/decoder_builder.h"
#include "treadle/models/expert_config.h"
#include "treadle/models/families/built_in.h"
#include "treadle/models/families/llama.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/layer_config.h"
#include "treadle/models/recurrent_config.h"
#include "treadle/models/saving/folder_config.h"
#include "treadle/models/saving/gguf_export.h"

namespace treadle::families {
namespace {

ScanKeys scan_keys() {
  return {.heads = "linear_num_value_heads",
          .key_heads = "linear_num_key_heads",
          .key_width = "linear_key_head_dim",
          .value_width = "linear_value_head_dim",
          .taps = "linear_conv_kernel_dim"};
}

std::vector<bool> read_layers(const ModelConfig& config) {
  if (config.has("layer_types")) return read_recurrent_layers(config, {"linear_attention"});
  const int64_t interval = config.size("full_attention_interval");
  std::vector<bool> recurrent(config.size("num_hidden_layers", most_layers));
  for (int64_t layer = 0; layer < std::ssize(recurrent); ++layer) recurrent[layer] = (layer + 1) % interval != 0;
  return recurrent;
}

FeedForward make_mlp(const ModelConfig& config, const Weights& weights) {
  if (!config.text("model_type").starts_with("qwen3_5_moe")) return GatedMlp(weights, read_mlp(config));
  config.refuse_unless("mlp_only_layers", Json::Array{});
  config.refuse_unless("decoder_sparse_step", 1);
  config.refuse_unless("norm_topk_prob", true);
  MixtureOptions mixture = read_mixture(config);
  mixture.shared_intermediate = config.size("shared_expert_intermediate_size");
  mixture.shared = "shared_expert";
  mixture.shared_gate = "shared_expert_gate";
  return MixtureOfExperts(weights, mixture);
}

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  require_plain_transformer(config);
  config.refuse_unless("attn_output_gate", true);
  if (config.has("output_gate_type") && config.text("output_gate_type") != "swish") {
    config.refuse_unless("output_gate_type", "silu");
  }
  const std::vector<bool> recurrent = read_layers(config);
  const auto epsilon = static_cast<float>(config.positive("rms_norm_eps"));
  GatedDeltaNetOptions delta = {
      .sizes = read_scan_sizes(config, scan_keys()), .tiled = config.flag("tiled_value_heads"), .epsilon = epsilon};
  AttentionOptions attention = read_heads(config);
  const RopeOptions rope = read_partial_rope(config, attention.head_width);
  attention.rope = Rope(weights, rope);
  attention.qkv_bias = attention.output_bias = config.flag("attention_bias");
  attention.head_norm_epsilon = epsilon;
  attention.output_gate = true;

  const auto block = [&](const Weights& own, int64_t layer) -> ResidualBlock::Parts {
    attention.cache = delta.state = layer;
    return {.mixer_norm = Norm::rms(own / "input_layernorm", attention.hidden, epsilon),
            .mixer = recurrent[layer] ? Mixer(GatedDeltaNet(own / "linear_attn", delta))
                                      : Mixer(Attention(own / "self_attn", attention)),
            .mlp_norm = Norm::rms(own / "post_attention_layernorm", attention.hidden, epsilon),
            .mlp = make_mlp(config, own / "mlp")};
  };
  return build_decoder(config, weights,
                       {.block = block, .trained_length = read_trained_length(config, rope), .epsilon = epsilon});
}

/// Every norm but DeltaNet's own stores its weight's difference from 1. GGUF files hold the sum.
bool is_stored_less_one(const std::string& name) {
  return name.ends_with("norm.weight") && !name.ends_with("linear_attn.norm.weight");
}

void adapt_safetensors(Checkpoint& checkpoint) {
  for (auto& [name, stored] : checkpoint.tensors) {
    if (is_stored_less_one(name)) stored.restore = add_one;
  }
}

/// In GGUF the value heads take the key heads in turn. In transformers those of one key head are together. This is
/// transformers' index for one of GGUF's, in a part of a DeltaNet layer.
int64_t untiled(const ScanSizes& sizes, std::string_view part, int64_t index) {
  const auto is = [part](std::string_view name) { return part.find(name) != std::string_view::npos; };
  const int64_t width = is(".in_proj_a") || is(".in_proj_b") || is(".A_log") || is(".dt_bias") ? 1 : sizes.value_width;
  const int64_t first = is(".in_proj_qkv") || is(".conv1d") ? sizes.channels() - sizes.inner() : 0;
  if (index < first) return index;
  const int64_t tiled = (index - first) / width;
  const int64_t head = tiled % sizes.key_heads * (sizes.heads / sizes.key_heads) + tiled / sizes.key_heads;
  return index + (head - tiled) * width;
}

/// Whether the tensor's order follows the value heads.
bool is_tiled(const std::string& name) {
  return name.find(".linear_attn.") != std::string::npos && !name.ends_with(".norm.weight");
}

PlannedTensor untile(const ScanSizes& sizes, const std::string& name, const PlannedTensor& tiled) {
  const bool across = name.ends_with(".out_proj.weight");
  const int64_t length = tiled.shape[across ? 1 : 0];
  const int64_t run = across ? 1 : element_count(tiled.shape) / length;  // values that move together
  std::vector<int64_t> places(length);
  for (int64_t index = 0; index < length; ++index) places[index] = untiled(sizes, name, index);
  return {tiled.shape, tiled.dtype, [=] {
            const std::vector<float> stored = tiled.values();
            std::vector<float> values(stored.size());
            for (int64_t index = 0; index < std::ssize(stored) / run; ++index)
              std::copy_n(&stored[index * run], run, &values[(index - index % length + places[index % length]) * run]);
            return values;
          }};
}

void publish(const ModelConfig& config, TensorPlan& plan) {
  for (auto& [name, tensor] : plan) {
    if (is_stored_less_one(name)) subtract_one(tensor);
    if (is_tiled(name) && config.flag("tiled_value_heads"))
      tensor = untile(read_scan_sizes(config, scan_keys()), name, tensor);
  }
}

void publish_linear(const ModelConfig& config, PublishedLinear& linear) {
  if (!config.flag("tiled_value_heads") || linear.module.find(".linear_attn.") == std::string::npos) return;
  const ScanSizes sizes = read_scan_sizes(config, scan_keys());
  for (int64_t& index : linear.module.ends_with(".out_proj") ? linear.columns : linear.rows) {
    index = untiled(sizes, linear.module, index);
  }
}

void adapt_gguf(Checkpoint& checkpoint) {
  ModelConfig& config = checkpoint.config;
  // GGUF counts the layers that draft further tokens, which come last and which the model can do without.
  if (config.number("draft_layers", 0) != 0) {
    const int64_t layers = config.size("num_hidden_layers", most_layers);
    config.set("num_hidden_layers", layers - config.size("draft_layers", layers - 1));
  }
  restore_recurrent_layers(checkpoint, "linear_attention");
  // The converter reorders the value heads. That stays, since `out_proj` has two of them in each of its blocks.
  config.set("tiled_value_heads", true);
  config.set("attention_bias", has_tensor_ending(checkpoint, ".q_proj.bias"));
  rename_tensors(checkpoint, ".mlp.shared_experts.", ".mlp.shared_expert.");
  for (auto& [name, stored] : checkpoint.tensors) {
    if (name.ends_with(".shared_expert_gate.weight")) restore_shape(stored, {1, element_count(stored.entry.shape)});
  }
}

GgufForm gguf_form(const std::string& name) {
  GgufForm form = {.name = name,
                   .keys = scan_keys().gguf_keys(),
                   .tensors = mamba2_gguf_tensors("linear_attn"),
                   .adapt = adapt_gguf};
  form.keys.insert(form.keys.end(), {{"nextn_predict_layers", "draft_layers"},
                                     {"expert_count", "num_experts"},
                                     {"expert_shared_feed_forward_length", "shared_expert_intermediate_size"}});
  form.tensors.insert(form.tensors.end(), {{"blk.*.attn_qkv", "layers.*.linear_attn.in_proj_qkv"},
                                           {"blk.*.attn_gate", "layers.*.linear_attn.in_proj_z"},
                                           {"blk.*.ssm_alpha", "layers.*.linear_attn.in_proj_a"},
                                           {"blk.*.ssm_beta", "layers.*.linear_attn.in_proj_b"},
                                           {"blk.*.post_attention_norm", "layers.*.post_attention_layernorm"},
                                           {"blk.*.ffn_gate_inp_shexp", "layers.*.mlp.shared_expert_gate"}});
  return form;
}

/// How many pairs turn with each of a position's four coordinates, which are equal in text.
Json rope_sections(const ModelConfig& config) {
  const ModelConfig rope =
      config.section(config.section("rope_parameters").has("mrope_section") ? "rope_parameters" : "rope_scaling");
  Json::Array sections = rope.has("mrope_section") ? rope.list("mrope_section") : Json::Array{11, 11, 10};
  sections.resize(4, 0);
  return sections;
}

Json gguf_fields(const ModelConfig& config) {
  require_in_gguf(config, "attention_bias", !config.flag("attention_bias"));
  Json fields = llama_fields(config, {.rope = read_partial_rope(config, read_heads(config).head_width)});
  fields.set("rope_parameters.mrope_section", rope_sections(config));
  state_scan(read_scan_sizes(config, scan_keys()), scan_keys(), fields);
  const std::vector<bool> recurrent = read_layers(config);
  const int64_t interval = std::find(recurrent.begin(), recurrent.end(), false) - recurrent.begin() + 1;
  for (int64_t layer = 0; layer < std::ssize(recurrent); ++layer) {
    require_in_gguf(config, "layer_types", recurrent[layer] == ((layer + 1) % interval != 0));
  }
  fields.set(".full_attention_interval", interval);
  if (!config.text("model_type").starts_with("qwen3_5_moe")) return fields;
  fields.set("num_experts", read_mixture(config).experts);
  for (const char* key : {"num_experts_per_tok", "moe_intermediate_size", "shared_expert_intermediate_size"}) {
    fields.set(key, config.size(key));
  }
  return fields;
}

void arrange_for_gguf(const ModelConfig& config, SourceTensors& tensors) {
  const ScanSizes sizes = read_scan_sizes(config, scan_keys());
  for (SourceTensor& tensor : tensors) {
    if (!is_tiled(tensor.name)) continue;
    // `out_proj` has the heads along its rows, so each head's part of a row moves as a row would.
    const bool across = tensor.name.ends_with(".out_proj.weight");
    const int64_t step = across ? sizes.value_width : 1;
    if (across && step % block_values(tensor.dtype) != 0) {  // a block would hold parts of two heads
      tensor.change(as_floats);
      tensor.dtype = DType::f32;
    }
    const int64_t length = tensor.shape[across ? 1 : 0];
    std::vector<int64_t> order;
    for (int64_t index = 0; index < (across ? element_count(tensor.shape) : length); index += step) {
      order.push_back((index - index % length + untiled(sizes, tensor.name, index % length)) / step);
    }
    tensor.reorder_rows(std::move(order));
  }
  rename_tensors(tensors, ".mlp.shared_expert.", ".mlp.shared_experts.");
  arrange_recurrent_layers(tensors);
}

void to_folder(const ModelConfig& config, Json& fields) {
  state_attention(config, fields);
  erase_fields(fields, {"tiled_value_heads", "draft_layers", "full_attention_interval"});
  if (!config.has("intermediate_size")) erase_fields(fields, {"intermediate_size"});
  state_scan_width(config, scan_keys(), fields);
  Json rope =
      fields.find("rope_scaling") != nullptr ? fields.at("rope_scaling") : Json::Object{{"rope_type", "default"}};
  rope.set("rope_theta", fields.at("rope_theta"));
  if (fields.find("partial_rotary_factor") == nullptr) fields.set("partial_rotary_factor", 1.0);
  rope.set("partial_rotary_factor", fields.at("partial_rotary_factor"));
  if (const ModelConfig stored = config.section("rope_parameters"); stored.has("mrope_section")) {
    Json::Array sections = stored.list("mrope_section");
    sections.resize(3, 0);
    rope.set("mrope_section", std::move(sections));
    rope.set("mrope_interleaved", true);
  }
  erase_fields(fields, {"rope_scaling", "rope_theta"});
  fields.set("rope_parameters", std::move(rope));
}

Architecture relative(const std::string& name, const std::string& gguf_name, const std::string& model_class,
                      const Json::Object& own_defaults) {
  Json::Object defaults = {{"vocab_size", 248320},
                           {"num_attention_heads", 16},
                           {"head_dim", 256},
                           {"max_position_embeddings", 32768},
                           {"partial_rotary_factor", 0.25},
                           {"full_attention_interval", 4},
                           {"linear_conv_kernel_dim", 4},
                           {"linear_key_head_dim", 128},
                           {"linear_value_head_dim", 128},
                           {"linear_num_key_heads", 16},
                           {"linear_num_value_heads", 32}};
  defaults.insert(defaults.end(), own_defaults.begin(), own_defaults.end());
  return {.name = name,
          .defaults = llama_defaults(defaults),
          .build = build,
          .adapt_safetensors = adapt_safetensors,
          .gguf = gguf_form(gguf_name),
          .published = {.tensors = publish, .linear = publish_linear},
          .model_class = model_class,
          .to_gguf = [] { return GgufExport{.fields = gguf_fields, .tensors = arrange_for_gguf}; },
          .to_folder = to_folder};
}

}  // namespace

Architecture qwen3_5() {
  return relative("qwen3_5_text", "qwen35", "Qwen3_5ForCausalLM",
                  {{"intermediate_size", 12288}, {"num_key_value_heads", 4}});
}

Architecture qwen3_5_moe() {
  return relative("qwen3_5_moe_text", "qwen35moe", "Qwen3_5MoeForCausalLM",
                  {{"hidden_size", 2048},
                   {"num_hidden_layers", 40},
                   {"num_key_value_heads", 2},
                   {"num_experts", 256},
                   {"num_experts_per_tok", 8},
                   {"moe_intermediate_size", 512},
                   {"shared_expert_intermediate_size", 512}});
}

}  // namespace treadle::families
