#include "treadle/nn/random_weights.h"

#include <cmath>
#include <numbers>
#include <random>
#include <utility>

namespace treadle {
namespace {

// The standard fixes the bits of seed_seq and mt19937 but not those of normal_distribution, hence Box-Muller.
void fill_normal(std::vector<float>& values, const std::string& name, const RandomOptions& options) {
  std::vector<uint32_t> key = {static_cast<uint32_t>(options.seed), static_cast<uint32_t>(options.seed >> 32)};
  for (const unsigned char letter : name) key.push_back(letter);
  std::seed_seq seeds(key.begin(), key.end());
  std::mt19937 generator(seeds);
  const auto uniform = [&] { return (static_cast<double>(generator()) + 0.5) * 0x1p-32; };
  for (float& value : values) {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    value = static_cast<float>(options.deviation * radius * std::cos(2 * std::numbers::pi * uniform()));
  }
}

}  // namespace

std::vector<float> draw_weight(const WeightRequest& request, const RandomOptions& options) {
  std::vector<float> values(element_count(request.shape), request.initial == Initial::ones ? 1.0f : 0.0f);
  if (request.initial == Initial::random) fill_normal(values, request.name, options);
  return values;
}

RandomWeights::RandomWeights(std::shared_ptr<Backend> backend, const RandomOptions& options)
    : backend_(std::move(backend)), options_(options) {}

Tensor RandomWeights::load(const WeightRequest& request) {
  Tensor host = Tensor::on_host({request.shape, DType::f32});
  host.write(draw_weight(request, options_));
  if (request.rows) host = host.slice(0, request.rows->begin, request.rows->end);
  return backend_->load_weight(host, {.use = request.use});
}

Tensor RandomWeights::constant(const std::vector<float>& values) {
  return Tensor::from(values, {std::ssize(values)}, *backend_);
}

}  // namespace treadle
