#include "treadle/nn/initializers.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/math.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/linalg/orthogonal.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/shape/diagonal.h"

namespace treadle::initializers {
namespace {

int64_t fan_in(const Shape& shape) {
  if (shape.size() < 2 || element_count(shape) == 0) {
    fail(ErrorKind::invalid_argument, "This initializer needs a weight [out, in, ...] that has values, not {}.",
         to_string(shape));
  }
  return element_count(shape) / shape[0];
}

double mean_fan(const Shape& shape) {
  const int64_t in = fan_in(shape);
  const int64_t out = element_count(shape) / shape[1];
  return static_cast<double>(in + out) / 2;
}

/// `distribution`, of a spread of `gain` over the root of `fan(shape)`.
template <class Fan>
Initializer by_fan(Initializer (*distribution)(double), double gain, Fan fan) {
  return [=](const Shape& shape, RandomGenerator& random) {
    return distribution(gain / std::sqrt(fan(shape)))(shape, random);
  };
}

}  // namespace

Initializer uniform(double limit) {
  return [limit](const Shape& shape, RandomGenerator& random) { return random.uniform({shape}, -limit, limit); };
}

Initializer normal(double deviation) {
  return [deviation](const Shape& shape, RandomGenerator& random) { return random.normal({shape}, 0, deviation); };
}

Initializer truncated_normal(double deviation) {
  return [deviation](const Shape& shape, RandomGenerator& random) {
    const double limit = 2 * deviation;
    Tensor values = random.normal({shape}, 0, deviation);
    // Each round leaves a 22nd of the values outside, so only one in 100 million is clipped.
    for (int round = 0; round < 5; ++round) {
      values = where(greater(abs(values), limit), random.normal({shape}, 0, deviation), values);
    }
    return clip(values, -limit, limit);
  };
}

Initializer xavier_uniform(double gain) { return by_fan(uniform, gain * std::numbers::sqrt3, mean_fan); }
Initializer xavier_normal(double gain) { return by_fan(normal, gain, mean_fan); }
Initializer kaiming_uniform(double gain) { return by_fan(uniform, gain * std::numbers::sqrt3, fan_in); }
Initializer kaiming_normal(double gain) { return by_fan(normal, gain, fan_in); }

Initializer orthogonal(double gain) {
  return [gain](const Shape& shape, RandomGenerator& random) {
    const int64_t columns = fan_in(shape);
    const int64_t rows = shape[0];
    const QrFactors factors = qr(random.normal({{std::max(rows, columns), std::min(rows, columns)}}));
    const Tensor tall = factors.q * where(less(diagonal(factors.r), 0), -gain, gain);  // so that all are equally likely
    return contiguous(rows < columns ? tall.transpose(0, 1) : tall).reshape(shape);
  };
}

}  // namespace treadle::initializers
