#include "treadle/models/random_checkpoint.h"

#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>

#include "treadle/models/architecture.h"
#include "treadle/models/expert_tensors.h"
#include "treadle/models/weight_list.h"
#include "treadle/nn/random_weights.h"

namespace treadle {
namespace {

double deviation_of(const ModelConfig& config, const WeightRequest& request) {
  const double usual = config.positive("initializer_range", 0.02);
  // GPT-2 shrinks the layers that add to the stream, of which each block has two.
  if (request.name.ends_with(".c_proj.weight")) return usual / std::sqrt(2.0 * config.number("n_layer"));
  // A filter has a few taps, and gets the spread of PyTorch's convolutions.
  if (request.shape.size() == 3) return 1 / std::sqrt(3.0 * static_cast<double>(request.shape[2]));
  return usual;
}

/// A scan's heads start with memories of different lengths: rates of 1, 2, 3, ..., and steps from 0.001 to 0.1.
std::vector<float> initial_values(WeightRequest request, RandomOptions options) {
  if (request.name.ends_with(".A_log")) {
    std::vector<float> rates(request.shape[0]);
    for (size_t head = 0; head < rates.size(); ++head) rates[head] = std::log(static_cast<float>(head + 1));
    return rates;
  }
  if (!request.name.ends_with(".dt_bias")) return draw_weight(request, options);
  request.initial = Initial::random;
  std::vector<float> biases = draw_weight(request, {.seed = options.seed, .deviation = 1});
  for (float& bias : biases) {
    const double uniform = std::erfc(-bias / std::numbers::sqrt2) / 2;
    bias = static_cast<float>(std::log(std::expm1(0.001 * std::pow(100, uniform))));  // softplus, inverted
  }
  return biases;
}

}  // namespace

Checkpoint random_checkpoint(const std::filesystem::path& config_file, uint64_t seed) {
  Checkpoint checkpoint = {.source = config_file.string(), .config = read_model_config(config_file)};
  const Architecture& architecture = find_architecture(checkpoint.config);
  checkpoint.config.add_defaults(architecture.defaults);
  if (architecture.adapt_safetensors) architecture.adapt_safetensors(checkpoint);  // for what it does to the settings
  for (const WeightRequest& request : list_weights(checkpoint)) {
    const RandomOptions options = {seed, static_cast<float>(deviation_of(checkpoint.config, request))};
    const auto fill = [request, options](std::byte* target) {
      const std::vector<float> values = initial_values(request, options);
      std::memcpy(target, values.data(), values.size() * sizeof(float));
    };
    checkpoint.tensors[request.name] =
        assembled_tensor({.name = request.name, .file = config_file}, {request.shape}, fill);
  }
  return checkpoint;
}

}  // namespace treadle
