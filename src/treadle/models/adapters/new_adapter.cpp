#include "treadle/models/adapters/new_adapter.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "treadle/base/format.h"
#include "treadle/models/architecture.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/weight_list.h"
#include "treadle/nn/random_weights.h"

namespace treadle {
namespace {

constexpr int64_t most_rank = 4096;

/// Only a block's paths have a number. PEFT refuses a whole adapter of Mamba-2 that changes its `out_proj`.
bool is_target(const ModelConfig& config, const std::string& module) {
  if (config.text("model_type") == "mamba2" && module.ends_with(".out_proj")) return false;
  return module.find_first_of("0123456789") != std::string::npos;
}

Tensor drawn(const WeightRequest& request, const RandomOptions& options) {
  return host_floats(request.shape, draw_weight(request, options));
}

/// A whole number where it is one, as PEFT writes it.
Json alpha_of(const LowRank& term) {
  const float alpha = term.scale * static_cast<float>(term.down.size(0));
  return alpha == std::round(alpha) && alpha < 1e9F ? Json(static_cast<int64_t>(alpha)) : Json(double{alpha});
}

bool leaves_out_a_target(const Adapter& adapter, const Checkpoint& checkpoint) {
  return std::ranges::any_of(list_adaptable_weights(checkpoint), [&](const WeightRequest& request) {
    const std::string module = published_linear(checkpoint.config, request).module;
    return is_target(checkpoint.config, module) && !adapter.modules.contains(module);
  });
}

/// The last part of each path, as is usual, unless that could also name an expert, a layer that reads images or one
/// that the adapter leaves alone.
Json targets_of(const Adapter& adapter, const Checkpoint& checkpoint) {
  const bool whole_paths = checkpoint.multimodal || leaves_out_a_target(adapter, checkpoint) ||
                           std::ranges::any_of(checkpoint.tensors, [](const auto& named) {
                             return named.first.find(".experts.") != std::string::npos;
                           });
  std::set<std::string> targets;
  for (const auto& [key, module] : adapter.modules)
    targets.insert(whole_paths ? module.path : key.substr(key.rfind('.') + 1));
  return Json::array_of(targets);
}

}  // namespace

void state_for_peft(Adapter& adapter, const std::string& model, const Checkpoint& checkpoint) {
  const PublishedForm& form = find_architecture(checkpoint.config).published;
  const std::string prefix = checkpoint.multimodal ? "model.language_model." : form.prefix;
  const LowRank& first = adapter.modules.begin()->second.term;
  Json::Object ranks;
  Json::Object alphas;
  for (auto& [key, module] : adapter.modules) {
    module.path = prefix + key;
    if (module.term.down.size(0) != first.down.size(0)) ranks.emplace_back(module.path, module.term.down.size(0));
    if (alpha_of(module.term) != alpha_of(first)) alphas.emplace_back(module.path, alpha_of(module.term));
  }
  adapter.settings = Json::Object{{"peft_type", "LORA"},
                                  {"task_type", "CAUSAL_LM"},
                                  {"base_model_name_or_path", model},
                                  {"r", first.down.size(0)},
                                  {"lora_alpha", alpha_of(first)},
                                  {"lora_dropout", 0.0},
                                  {"bias", "none"},
                                  {"fan_in_fan_out", form.transposed},
                                  {"inference_mode", true},
                                  {"target_modules", targets_of(adapter, checkpoint)}};
  if (!ranks.empty()) adapter.settings.set("rank_pattern", std::move(ranks));
  if (!alphas.empty()) adapter.settings.set("alpha_pattern", std::move(alphas));
}

Adapter new_adapter(const std::string& model, const Checkpoint& checkpoint, int64_t rank, uint64_t seed) {
  if (rank < 1 || rank > most_rank) {
    fail(ErrorKind::invalid_argument, "A LoRA's rank must be from 1 to {}, not {}.", most_rank, rank);
  }
  Adapter adapter = {.name = "lora", .source = "lora"};
  for (const WeightRequest& request : list_adaptable_weights(checkpoint)) {
    const PublishedLinear linear = published_linear(checkpoint.config, request);
    if (!is_target(checkpoint.config, linear.module)) continue;
    const int64_t in = std::ssize(linear.columns);
    const RandomOptions spread = {seed, 1 / std::sqrt(3.0f * static_cast<float>(in))};  // PEFT's
    adapter.modules[linear.module] = {
        .term = {.down = drawn({.name = linear.module, .shape = {rank, in}}, spread),
                 .up = drawn({.shape = {linear.out, rank}, .initial = Initial::zeros}, {}),
                 .scale = 2}};
  }
  state_for_peft(adapter, model, checkpoint);
  return adapter;
}

}  // namespace treadle
