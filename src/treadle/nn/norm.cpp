#include "treadle/nn/norm.h"

namespace treadle {

Norm::Norm(const Weights& weights, int64_t width, const NormAttributes& attributes)
    : attributes_(attributes), weight_(weights.load({.name = "weight", .shape = {width}, .initial = Initial::ones})) {
  if (attributes.centered) bias_ = weights.load({.name = "bias", .shape = {width}, .initial = Initial::zeros});
}

Norm Norm::rms(const Weights& weights, int64_t width, float epsilon) { return {weights, width, {.epsilon = epsilon}}; }

Norm Norm::unweighted(const Weights& weights, int64_t width, float epsilon) {
  Norm norm;
  norm.attributes_.epsilon = epsilon;
  norm.weight_ = weights.constant(std::vector<float>(width, 1));
  return norm;
}

Norm Norm::layer(const Weights& weights, int64_t width, float epsilon) {
  return {weights, width, {.epsilon = epsilon, .centered = true}};
}

Tensor Norm::operator()(const Tensor& x) const {
  if (attributes_.centered) return layer_norm(x, weight_, bias_, attributes_.epsilon);
  return rms_norm(x, weight_, attributes_.epsilon);
}

}  // namespace treadle
