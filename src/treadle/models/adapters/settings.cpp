#include "treadle/models/adapters/settings.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/models/checkpoint.h"
#include "treadle/text/tokenizer/pattern.h"

namespace treadle {
namespace {

/// Those that are obeyed, and those that describe only the training or which tensors the file has.
constexpr auto harmless_keys = std::to_array<std::string_view>({"peft_type",
                                                                "r",
                                                                "lora_alpha",
                                                                "use_rslora",
                                                                "rank_pattern",
                                                                "alpha_pattern",
                                                                "bias",
                                                                "init_lora_weights",
                                                                "target_modules",
                                                                "exclude_modules",
                                                                "layers_to_transform",
                                                                "layers_pattern",
                                                                "fan_in_fan_out",
                                                                "lora_dropout",
                                                                "task_type",
                                                                "inference_mode",
                                                                "base_model_name_or_path",
                                                                "revision",
                                                                "auto_mapping",
                                                                "peft_version",
                                                                "megatron_config",
                                                                "megatron_core",
                                                                "qalora_group_size",
                                                                "eva_config",
                                                                "runtime_config",
                                                                "ensure_weight_tying"});

/// These start an adapter without changing the model under it, as PiSSA, OLoRA and LoftQ do.
constexpr auto harmless_starts = std::to_array<std::string_view>({"gaussian", "eva", "orthogonal"});

bool is_off(const Json* value) {
  return value == nullptr || value->is_null() || *value == false || *value == Json::Array{} || *value == Json::Object{};
}

/// As PEFT matches: a regular expression for the whole path, or for its end after a dot.
bool ends_in_pattern(const std::string& path, const std::string& pattern) {
  bool matches = false;
  tokenization::Pattern::regex(formatted("^(.*\\.)?({})$", pattern))
      .partition(path, [&](size_t /*begin*/, size_t /*end*/, bool is_match) { matches = matches || is_match; });
  return matches;
}

}  // namespace

AdapterSettings::AdapterSettings(const Json& fields, const std::string& source) : config_(fields, source) {
  constexpr std::string_view advice = "Merge the adapter with PEFT instead.";
  if (config_.text("peft_type") != "LORA") config_.refuse("peft_type", "It has LORA.");
  if (config_.has("bias") && config_.text("bias") != "none") config_.refuse("bias", advice);
  const Json* start = fields.find("init_lora_weights");
  if (start != nullptr && start->is_string() && std::ranges::count(harmless_starts, start->string()) == 0) {
    config_.refuse("init_lora_weights", "It changes the model under the adapter: save it from PEFT as a plain LoRA.");
  }
  // PEFT gains variants with each release, so one that is on and unknown is refused too.
  for (const auto& [key, value] : fields.object(source)) {
    if (!is_off(&value) && std::ranges::count(harmless_keys, key) == 0) config_.refuse(key, advice);
  }
}

const std::string* AdapterSettings::find_key(std::string_view table, const std::string& path) const {
  if (!config_.has(table)) return nullptr;
  const std::string where = formatted("{}: {}", config_.source(), table);
  for (const auto& [key, value] : config_.fields().at(table).object(where)) {
    try {
      if (ends_in_pattern(path, key)) return &key;
    } catch (const Error& error) {
      fail(error.kind(), "{}: {}", where, error.what());
    }
  }
  return nullptr;
}

int64_t AdapterSettings::rank(const std::string& path) const {
  const std::string* key = find_key("rank_pattern", path);
  return key != nullptr ? config_.section("rank_pattern").size(*key) : config_.size("r");
}

float AdapterSettings::scale(const std::string& path) const {
  const std::string* key = find_key("alpha_pattern", path);
  const double alpha =
      key != nullptr ? config_.section("alpha_pattern").positive(*key) : config_.positive("lora_alpha");
  const auto divisor = static_cast<double>(rank(path));
  return static_cast<float>(alpha / (config_.flag("use_rslora") ? std::sqrt(divisor) : divisor));
}

bool lists_module(const Json& settings, const std::string& module) {
  const Json* targets = settings.find("target_modules");
  if (targets == nullptr || !targets->is_array()) return false;
  if (!is_off(settings.find("exclude_modules")) || settings.find("layers_to_transform") != nullptr) return false;
  return std::ranges::any_of(targets->array(), [&](const Json& target) {
    return target.is_string() &&
           (module.ends_with("." + target.string()) || module == without_prefixes(target.string()));
  });
}

std::string base_model_hint(const Json& settings) {
  const Json* base = settings.find("base_model_name_or_path");
  return base != nullptr && base->is_string() && !base->string().empty() ? formatted(": {:.200}", base->string()) : "";
}

}  // namespace treadle
