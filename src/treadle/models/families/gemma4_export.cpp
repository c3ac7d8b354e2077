// Gemma 4 on its way into GGUF and back. Both forms state one width and one RoPE for each kind of layer.
#include <algorithm>
#include <cstring>

#include "treadle/base/format.h"
#include "treadle/models/expert_config.h"
#include "treadle/models/families/gemma4_config.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/saving/folder_config.h"
#include "treadle/models/saving/gguf_export.h"

namespace treadle::families {
namespace {

constexpr double still = 1e30;  // GGUF's factor for a pair that does not turn

/// The first layer with a window, or else the first of all.
const Gemma4Layer& local_layer(const std::vector<Gemma4Layer>& layers) {
  const auto found = std::ranges::find_if(layers, [](const Gemma4Layer& layer) { return layer.attention.window != 0; });
  return found != layers.end() ? *found : layers.front();
}

/// One number where the layers agree.
Json once_or_each(const Json::Array& sizes) {
  return std::ranges::count(sizes, sizes[0]) == std::ssize(sizes) ? sizes[0] : Json(sizes);
}

Json pair_factors(const ModelConfig& config, const RopeOptions& rope) {
  require_in_gguf(
      config, rope_key(config),
      std::holds_alternative<ProportionalScaling>(rope.scaling) || std::holds_alternative<LinearScaling>(rope.scaling));
  const std::vector<float> plain = rope_frequencies({.width = rope.width, .theta = rope.theta});
  Json::Array factors;
  for (const float frequency : rope_frequencies(rope))
    factors.emplace_back(frequency == 0 ? still : double{plain[factors.size()]} / frequency);
  return factors;
}

void state_layers(const ModelConfig& config, const std::vector<Gemma4Layer>& layers, Json& fields) {
  Json::Array widths;
  Json::Array kv_heads;
  Json::Array windowed;
  const int64_t sharing = std::ranges::count(layers, KeySource::earlier_layer,
                                             [](const Gemma4Layer& layer) { return layer.attention.keys; });
  for (const auto& [attention, rope, mlp] : layers) {
    const bool is_local = attention.window != 0;
    require_in_gguf(config, "per_layer_config",
                    attention.head_width == (is_local ? local_layer(layers) : layers.back()).attention.head_width);
    // llama.cpp takes shared keys from the last two layers that have their own.
    require_in_gguf(config, "num_kv_shared_layers",
                    attention.keys != KeySource::earlier_layer ||
                        attention.cache == std::ssize(layers) - sharing - (is_local ? 2 : 1));
    widths.emplace_back(mlp.intermediate);
    kv_heads.emplace_back(attention.kv_heads);
    windowed.emplace_back(is_local);
  }
  fields.set("intermediate_size", once_or_each(widths));
  fields.set("num_key_value_heads", once_or_each(kv_heads));
  fields.set("sliding_window_pattern", std::move(windowed));
  fields.set("num_kv_shared_layers", sharing);
}

Json gguf_fields(const ModelConfig& config) {
  const std::vector<Gemma4Layer> layers = read_gemma4_layers(config);
  const Gemma4Layer& local = local_layer(layers);
  const Gemma4Layer& full = layers.back();
  const auto* scaling = std::get_if<LinearScaling>(&local.rope.scaling);
  require_in_gguf(config, rope_key(config),
                  local.attention.window == 0 || (scaling != nullptr && scaling->factor == 1));
  require_in_gguf(config, "attention_bias", !config.flag("attention_bias"));
  require_in_gguf(config, "hidden_activation", full.mlp.activation == Activation::gelu_tanh);
  const auto layer_input = static_cast<int64_t>(config.number("hidden_size_per_layer_input", 0));
  require_in_gguf(config, "vocab_size_per_layer_input",
                  layer_input == 0 || config.size("vocab_size_per_layer_input") == config.size("vocab_size"));

  Json fields = Json::Object{{"model_type", "gemma4_text"},
                             {"rms_norm_eps", config.positive("rms_norm_eps")},
                             {"hidden_size_per_layer_input", layer_input},
                             {"rope_parameters.rope_theta", full.rope.theta},
                             {"rope_parameters.pair_factors", pair_factors(config, full.rope)},
                             {"rope_local_base_freq", local.rope.theta}};
  for (const char* key :
       {"num_hidden_layers", "max_position_embeddings", "hidden_size", "num_attention_heads", "sliding_window"})
    fields.set(key, config.size(key, most_positions));
  for (const char* key : {"global_head_dim", "global_v_head_dim", "global_rotary_dim"})
    fields.set(key, full.attention.head_width);
  for (const char* key : {"head_dim", ".attention.value_length_swa", "local_rotary_dim"})
    fields.set(key, local.attention.head_width);
  fields.set("final_logit_softcapping", config.number("final_logit_softcapping", 0));
  state_layers(config, layers, fields);
  if (!config.flag("enable_moe_block")) return fields;
  const MixtureOptions mixture = read_mixture(config, {.chosen = "top_k_experts", .activation = "hidden_activation"});
  fields.set("num_local_experts", mixture.experts);
  fields.set("top_k_experts", mixture.routing.chosen);
  fields.set("moe_intermediate_size", mixture.intermediate);
  return fields;
}

/// Each expert's gate above its up projection.
Tensor stack_in_turn(const Tensor& gates, const Tensor& ups, int64_t rows) {
  if (gates.dtype() != ups.dtype()) return stack_in_turn(as_floats(gates), as_floats(ups), rows);
  Tensor both = Tensor::on_host({{2 * gates.size(0), gates.size(1)}, gates.dtype()});
  const int64_t bytes = byte_size(gates.dtype(), rows * gates.size(1));
  for (int64_t part = 0; part < both.size(0) / rows; ++part)
    std::memcpy(both.host_data() + part * bytes, (part % 2 == 0 ? gates : ups).host_data() + part / 2 * bytes, bytes);
  return both;
}

void arrange_for_gguf(const ModelConfig& config, SourceTensors& tensors) {
  constexpr std::string_view gate = ".experts.gate_proj.weight";
  constexpr std::string_view up = ".experts.up_proj.weight";
  for (SourceTensor& tensor : tensors) {
    if (!tensor.name.ends_with(gate)) continue;
    const std::string stem = tensor.name.substr(0, tensor.name.size() - gate.size());
    const auto ups = std::ranges::find(tensors, stem + std::string(up), &SourceTensor::name)->read;
    tensor.change([ups, rows = config.size("moe_intermediate_size")](const Tensor& gates) {
      return stack_in_turn(gates, ups(), rows);
    });
    tensor.name = stem + ".experts.gate_up_proj.weight";
    tensor.shape[0] *= 2;
  }
  std::erase_if(tensors, [&](const SourceTensor& tensor) { return tensor.name.ends_with(up); });
}

/// The first pairs turn, all slowed alike, and the others stand still.
Json proportional_rope(const ModelConfig& config, const RopeOptions& rope) {
  const auto* pairs = std::get_if<PairScaling>(&rope.scaling);
  const auto* linear = std::get_if<LinearScaling>(&rope.scaling);
  if (pairs == nullptr && linear == nullptr) config.refuse("rope_parameters", "A folder needs it proportional.");
  const std::vector<float> factors =
      pairs != nullptr ? pairs->factors : std::vector(rope.width / 2, static_cast<float>(linear->factor));
  const auto end =
      std::ranges::find_if(factors, [&](float factor) { return std::abs(factor - factors[0]) > 1e-5f * factors[0]; });
  if (std::any_of(end, factors.end(), [](float factor) { return factor < still / 2; })) {
    fail(ErrorKind::unsupported, "{}: rope_freqs.weight is not proportional RoPE, so config.json cannot state it.",
         config.source());
  }
  Json fields = Json::Object{
      {"rope_type", "proportional"},
      {"rope_theta", rope.theta},
      {"partial_rotary_factor", static_cast<double>(end - factors.begin()) / static_cast<double>(factors.size())}};
  if (factors[0] != 1) fields.set("factor", double{factors[0]});
  return fields;
}

}  // namespace

void gemma4_to_folder(const ModelConfig& config, Json& fields) {
  erase_fields(fields, {"per_layer_config", "sliding_window_pattern", "global_v_head_dim", "global_rotary_dim",
                        "local_rotary_dim", "rope_local_base_freq", "rope_theta", "num_local_experts",
                        "query_pre_attn_scalar", "hidden_act"});
  const std::vector<Gemma4Layer> layers = read_gemma4_layers(config);
  const Gemma4Layer& local = local_layer(layers);
  const Gemma4Layer& full = layers.back();
  Json::Array types;
  for (const Gemma4Layer& layer : layers) types.emplace_back(layer_type(layer.attention.window));
  fields.set("layer_types", std::move(types));
  fields.set("num_key_value_heads", local.attention.kv_heads);
  fields.set("num_global_key_value_heads", full.attention.kv_heads);
  fields.set("intermediate_size", layers[0].mlp.intermediate);
  fields.set("use_double_wide_mlp", full.mlp.intermediate != layers[0].mlp.intermediate);
  for (const char* key : {"num_kv_shared_layers", "hidden_size_per_layer_input"})
    fields.set(key, static_cast<int64_t>(config.number(key, 0)));
  if (config.flag("enable_moe_block")) fields.set("num_experts", config.size("num_local_experts"));
  fields.set(
      "rope_parameters",
      Json::Object{{"full_attention", proportional_rope(config, full.rope)},
                   {"sliding_attention", Json::Object{{"rope_type", "default"}, {"rope_theta", local.rope.theta}}}});
  const auto is_same = [](const Gemma4Layer& a, const Gemma4Layer& b) {
    return a.attention.kv_heads == b.attention.kv_heads && a.mlp.intermediate == b.mlp.intermediate;
  };
  if (!std::ranges::equal(read_gemma4_layers({fields, config.source()}), layers, is_same))
    config.refuse("per_layer_config", "A folder needs one size for each kind of layer.");
}

GgufExport gemma4_export() { return {.fields = gguf_fields, .tensors = arrange_for_gguf}; }

}  // namespace treadle::families
