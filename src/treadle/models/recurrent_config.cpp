#include "treadle/models/recurrent_config.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/models/checkpoint_edits.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/layer_config.h"
#include "treadle/models/saving/folder_config.h"
#include "treadle/models/saving/gguf_export.h"
#include "treadle/quant/codec.h"

namespace treadle {
namespace {

constexpr int64_t most_taps = 64;
constexpr std::string_view inner_key = "ssm_inner_size";  // GGUF states the heads' total width

int64_t read_value_width(const ModelConfig& config, const ScanKeys& keys, int64_t heads) {
  const bool total_given = config.has(inner_key);
  if (!total_given && keys.expansion.empty()) return config.size(keys.value_width, most_head_width);
  const int64_t inner = total_given ? config.size(inner_key) : config.size(keys.expansion) * config.size("hidden_size");
  if (inner % heads != 0 || inner / heads > most_head_width) {
    config.reject(keys.heads,
                  formatted("the heads must share a width of {} evenly, up to {} each", inner, most_head_width));
  }
  const bool stated = !total_given && config.has(keys.value_width) && config.fields().at(keys.value_width) != "auto";
  if (stated && config.integer(keys.value_width) != inner / heads) {
    config.reject(keys.value_width, formatted("{} heads must add up to a width of {}", heads, inner));
  }
  return inner / heads;
}

/// GGUF stores -exp(A_log).
Tensor log_of_negated(const Tensor& stored) {
  std::vector<float> values(stored.count());
  quant::decode(stored.dtype(), stored.host_data(), values);
  for (float& value : values) {
    if (!(value <= 0))
      fail(ErrorKind::invalid_data, "it holds {}, but a state's rate of change must not be above 0.", value);
    value = std::log(-value);
  }
  return host_floats(stored.shape(), values);
}

Tensor negated_exponential(const Tensor& stored) {
  Tensor copy = as_floats(stored);
  for (float& value : std::span(reinterpret_cast<float*>(copy.host_data()), copy.count())) value = -std::exp(value);
  return copy;
}

void merge_kv_heads(ModelConfig& config) {
  constexpr std::string_view key = "num_key_value_heads";
  if (!config.has(key) || !config.fields().at(key).is_array()) return;
  Json shared;
  for (const Json& heads : config.list(key)) {
    if (heads == 0) continue;
    if (!shared.is_null() && heads != shared) config.refuse(key, "Its attention layers must all have the same number.");
    shared = heads;
  }
  config.set(key, shared);
}

}  // namespace

std::vector<bool> read_recurrent_layers(const ModelConfig& config, const std::vector<std::string_view>& recurrent) {
  std::vector<bool> layers;
  for (const Json& type : config.list("layer_types")) {
    const bool is_recurrent = type.is_string() && std::ranges::find(recurrent, type.string()) != recurrent.end();
    if (!is_recurrent && type != "full_attention" && type != "attention") {
      fail(ErrorKind::unsupported,
           "{}: layer_types holds {:.60}, which Treadle does not implement. This family has full_attention and {}.",
           config.source(), type.dump(), recurrent.front());
    }
    layers.push_back(is_recurrent);
  }
  const int64_t count = config.size("num_hidden_layers", most_layers);
  if (std::ssize(layers) != count) config.reject("layer_types", formatted("the model has {} layers", count));
  return layers;
}

int64_t read_taps(const ModelConfig& config, std::string_view key) {
  const int64_t taps = config.integer(key);
  if (taps < 2 || taps > most_taps) config.reject(key, formatted("it must be from 2 to {}", most_taps));
  return taps;
}

std::vector<Rename> ScanKeys::gguf_keys() const {
  return {{"ssm.time_step_rank", heads},
          {"ssm.group_count", key_heads},
          {"ssm.state_size", key_width},
          {"ssm.inner_size", std::string(inner_key)},
          {"ssm.conv_kernel", taps}};
}

ScanSizes read_scan_sizes(const ModelConfig& config, const ScanKeys& keys) {
  if (read_activation(config, "hidden_act") != Activation::silu) config.refuse("hidden_act", "Its scans have silu.");
  const int64_t heads = config.size(keys.heads, most_heads);
  const int64_t key_heads = config.size(keys.key_heads, most_heads);
  if (heads % key_heads != 0) config.reject(keys.key_heads, formatted("it must divide the {} heads", heads));
  return {.hidden = config.size("hidden_size"),
          .heads = heads,
          .key_heads = key_heads,
          .key_width = config.size(keys.key_width, most_head_width),
          .value_width = read_value_width(config, keys, heads),
          .taps = read_taps(config, keys.taps)};
}

Mamba2Options read_mamba2(const ModelConfig& config, const ScanKeys& keys) {
  Mamba2Options options = {.sizes = read_scan_sizes(config, keys)};
  constexpr std::string_view key = "time_step_limit";
  if (!config.has(key)) return options;
  constexpr std::string_view rule = "it must be the least step and the greatest";
  const Json::Array& limits = config.list(key);
  if (limits.size() != 2) config.reject(key, rule);
  const auto read = [&](const Json& limit) {
    return static_cast<float>(ModelConfig(Json::Object{{std::string(key), limit}}, config.source()).number(key));
  };
  options.least_step = read(limits[0]);
  options.most_step = read(limits[1]);
  if (!std::isfinite(options.least_step) || !(options.least_step <= options.most_step)) config.reject(key, rule);
  return options;
}

std::vector<Rename> mamba2_gguf_tensors(std::string_view name) {
  std::vector<Rename> renames = {{"ssm_in", "in_proj"},  {"ssm_conv1d", "conv1d"}, {"ssm_dt.bias", "dt_bias"},
                                 {"ssm_a", "A_log"},     {"ssm_d", "D"},           {"ssm_norm", "norm"},
                                 {"ssm_out", "out_proj"}};
  for (Rename& rename : renames)
    rename = {"blk.*." + rename.gguf, formatted("layers.*.{}.{}", name, rename.hugging_face)};
  return renames;
}

void restore_recurrent_layers(Checkpoint& checkpoint, std::string_view recurrent) {
  Json::Array types(checkpoint.config.size("num_hidden_layers", most_layers), "full_attention");
  for (auto& [name, stored] : checkpoint.tensors) {
    const Shape shape = stored.entry.shape;
    if (name.ends_with(".A_log")) stored.restore = log_of_negated;
    if (name.ends_with(".A_log") || name.ends_with(".D") || name.ends_with(".norm.weight")) {
      restore_shape(stored, {element_count(shape)});
    }
    if (!name.ends_with(".conv1d.weight") && !name.ends_with(".conv.conv.weight")) continue;
    if (shape.size() == 2) restore_shape(stored, {shape[0], 1, shape[1]});
    for (size_t layer = 0; layer < types.size(); ++layer) {
      if (name.starts_with(formatted("layers.{}.", layer))) types[layer] = recurrent;
    }
  }
  checkpoint.config.set("layer_types", std::move(types));
  merge_kv_heads(checkpoint.config);
}

void arrange_recurrent_layers(SourceTensors& tensors, int64_t groups) {
  for (SourceTensor& tensor : tensors) {
    const std::string& name = tensor.name;
    Shape& shape = tensor.shape;
    if (name.ends_with(".A_log")) tensor.change(negated_exponential);
    if (name.ends_with(".conv1d.weight") || name.ends_with(".conv.conv.weight")) shape = {shape[0], shape.back()};
    if (groups == 0) continue;
    if (name.ends_with(".A_log") || name.ends_with(".D")) shape = {shape[0], 1};
    if (name.ends_with(".mixer.norm.weight") || name.ends_with(".mamba.norm.weight"))
      shape = {groups, shape[0] / groups};
  }
}

void state_scan(const ScanSizes& sizes, const ScanKeys& keys, Json& fields) {
  fields.set(keys.heads, sizes.heads);
  fields.set(keys.key_heads, sizes.key_heads);
  fields.set(keys.key_width, sizes.key_width);
  fields.set(inner_key, sizes.inner());
  fields.set(keys.taps, sizes.taps);
}

void state_mamba2(const ModelConfig& config, const ScanKeys& keys, Json& fields) {
  const Mamba2Options mamba = read_mamba2(config, keys);
  require_in_gguf(config, "time_step_limit", mamba.least_step <= 0 && mamba.most_step >= Mamba2Options().most_step);
  state_scan(mamba.sizes, keys, fields);
}

void state_recurrent_layers(const std::vector<bool>& recurrent, Json& fields) {
  Json::Array heads;
  for (const bool is_recurrent : recurrent) heads.push_back(is_recurrent ? Json(0) : fields.at("num_key_value_heads"));
  fields.set("num_key_value_heads", std::move(heads));
}

void state_scan_width(const ModelConfig& config, const ScanKeys& keys, Json& fields) {
  const int64_t inner = config.size(inner_key);
  erase_fields(fields, {inner_key});
  fields.set(keys.value_width, inner / config.size(keys.heads));
  if (keys.expansion.empty()) return;
  const int64_t hidden = config.size("hidden_size");
  if (inner % hidden != 0) config.refuse(inner_key, "A folder needs it as a multiple of the hidden size.");
  fields.set(keys.expansion, inner / hidden);
}

}  // namespace treadle
