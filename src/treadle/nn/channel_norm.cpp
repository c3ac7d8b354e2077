#include "treadle/nn/channel_norm.h"

#include "treadle/base/format.h"
#include "treadle/core/autograd.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/training/overwrite.h"

namespace treadle {
namespace {

Tensor load(const Weights& weights, std::string name, int64_t channels, Initial initial, bool learned = true) {
  return weights.load({.name = std::move(name), .shape = {channels}, .initial = initial, .learned = learned});
}

}  // namespace

GroupNorm::GroupNorm(const Weights& weights, int64_t channels, const GroupNormAttributes& attributes)
    : attributes_(attributes),
      weight_(load(weights, "weight", channels, Initial::ones)),
      bias_(load(weights, "bias", channels, Initial::zeros)) {}

BatchNorm::BatchNorm(const Weights& weights, int64_t channels, const BatchNormOptions& options)
    : options_(options),
      weight_(load(weights, "weight", channels, Initial::ones)),
      bias_(load(weights, "bias", channels, Initial::zeros)),
      running_{load(weights, "running_mean", channels, Initial::zeros, false),
               load(weights, "running_var", channels, Initial::ones, false)} {
  if (!(options.momentum >= 0 && options.momentum <= 1)) {
    fail(ErrorKind::invalid_argument, "BatchNorm: momentum is {} but must be from 0 to 1.", options.momentum);
  }
}

Tensor BatchNorm::train(const Tensor& x) const {
  const auto [y, seen] = batch_norm(x, weight_, bias_, options_.epsilon);
  const NoGradient untaped;
  const double share = options_.momentum;
  overwrite(running_.mean, (1 - share) * running_.mean + share * seen.mean);
  overwrite(running_.variance, (1 - share) * running_.variance + share * seen.variance);
  return y;
}

}  // namespace treadle
