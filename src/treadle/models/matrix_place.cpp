#include "treadle/models/matrix_place.h"

#include <algorithm>
#include <charconv>

#include "treadle/base/format.h"

namespace treadle {
namespace {

constexpr std::string_view value_names[] = {".v_proj.",    ".qkv_proj.", ".in_proj_qkv.", ".c_attn.",
                                            ".kv_b_proj.", ".v_b_proj.", ".self.value."};
constexpr std::string_view down_names[] = {".down_proj.", ".mlp.c_proj.", ".w2.", ".output_linear."};
constexpr std::string_view output_names[] = {".o_proj.", ".self_attn.out_proj.", ".attn.c_proj.",
                                             ".attention.output.dense."};

quant::Role role_in_layer(std::string_view name) {
  const auto is_in_name = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  if (std::ranges::any_of(value_names, is_in_name)) return quant::Role::value;
  if (std::ranges::any_of(output_names, is_in_name)) return quant::Role::output;
  const bool is_encoder_down = is_in_name(".output.dense.") && !is_in_name(".attention.");
  return is_encoder_down || std::ranges::any_of(down_names, is_in_name) ? quant::Role::down : quant::Role::other;
}

bool has_layer(const Checkpoint& checkpoint, std::string_view stack, int64_t layer) {
  const std::string prefix = formatted("{}{}.", stack, layer);
  const auto next = checkpoint.tensors.lower_bound(prefix);
  return next != checkpoint.tensors.end() && next->first.starts_with(prefix);
}

int64_t heads_for_kv_head(const ModelConfig& config) {
  if (!config.has("num_attention_heads") || !config.has("num_key_value_heads")) return 1;
  // Where each layer has its own, the first stands for all.
  const auto first = [&](std::string_view key) {
    const Json& value = config.fields().at(key);
    return value.is_array() && !value.array().empty() ? value.array()[0].integer(key) : config.integer(key);
  };
  return first("num_attention_heads") / std::max<int64_t>(1, first("num_key_value_heads"));
}

}  // namespace

quant::MatrixPlace place_of(const Checkpoint& checkpoint, std::string_view name, int64_t width) {
  for (size_t dot = name.find('.'); dot != std::string_view::npos; dot = name.find('.', dot + 1)) {
    int64_t layer = 0;
    if (std::from_chars(name.data() + dot + 1, name.data() + name.size(), layer).ec != std::errc()) continue;
    int64_t layers = layer + 1;
    while (has_layer(checkpoint, name.substr(0, dot + 1), layers)) ++layers;
    return {.role = role_in_layer(name),
            .layer = layer,
            .layers = layers,
            .width = width,
            .heads_for_kv_head = heads_for_kv_head(checkpoint.config)};
  }
  return {.role = quant::Role::head, .width = width};
}

}  // namespace treadle
