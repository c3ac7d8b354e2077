#pragma once

#include <cstdint>
#include <memory>

#include "treadle/nn/weights.h"

namespace treadle {

struct RandomOptions {
  uint64_t seed = 0;
  float deviation = 0.02f;  // of the normal distribution
};

/// All of the tensor that a request names, before any training.
std::vector<float> draw_weight(const WeightRequest& request, const RandomOptions& options);

/// The f32 weights of an untrained model. Each depends only on the seed, its name and its shape.
class RandomWeights : public WeightSource {
 public:
  explicit RandomWeights(std::shared_ptr<Backend> backend, const RandomOptions& options = {});

  bool has(const std::string& /*name*/) const override { return false; }
  Tensor load(const WeightRequest& request) override;
  Tensor constant(const std::vector<float>& values) override;

 private:
  std::shared_ptr<Backend> backend_;
  RandomOptions options_;
};

}  // namespace treadle
