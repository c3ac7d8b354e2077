// The usual starts for an f32 weight [out, in, window...]. Its fan-in is in * window, and its fan-out out * window.
#pragma once

#include <functional>
#include <numbers>

#include "treadle/ops/random/random.h"

namespace treadle {

using Initializer = std::function<Tensor(const Shape& shape, RandomGenerator& random)>;

namespace initializers {

/// From -limit to limit.
Initializer uniform(double limit);
Initializer normal(double deviation);
/// That distribution, without what lies beyond two deviations.
Initializer truncated_normal(double deviation);

/// The deviation is gain * sqrt(2 / (fan-in + fan-out)) (Glorot and Bengio).
Initializer xavier_uniform(double gain = 1);
Initializer xavier_normal(double gain = 1);

/// The deviation is gain / sqrt(fan-in) (He et al.). The default gain suits ReLU, and 1 is LeCun's rule.
Initializer kaiming_uniform(double gain = std::numbers::sqrt2);
Initializer kaiming_normal(double gain = std::numbers::sqrt2);

/// `gain` times a matrix [out, the rest] whose rows, or else columns, are orthonormal (Saxe et al.).
Initializer orthogonal(double gain = 1);

}  // namespace initializers
}  // namespace treadle
