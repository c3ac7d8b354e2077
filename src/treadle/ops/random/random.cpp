#include "treadle/ops/random/random.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "treadle/base/format.h"
#include "treadle/core/backend.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/index/argsort.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/inference/philox.h"
#include "treadle/ops/reduce/aggregate.h"
#include "treadle/ops/shape/arrange.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  input(node, 0, "state").is(DType::i32).has_shape({4}).is_contiguous();
  const auto& spec = node.get<TensorSpec>();
  if (element_count(spec.shape) > std::numeric_limits<int32_t>::max()) {
    fail(ErrorKind::limit, "random: {} is 2^31 values or more. Draw them in parts.", to_string(spec.shape));
  }
  return {spec};
}

std::vector<Tensor> expand(const Node& node) {
  const Tensor& state = node.inputs[0];
  const auto& [shape, dtype] = node.get<TensorSpec>();
  const int64_t count = element_count(shape);
  const int64_t blocks = dtype == DType::f32 ? (count + 3) / 4 : (count + 1) / 2;
  const Tensor numbers = arange(blocks, state.backend()).unsqueeze(1);
  const auto [words, uniform] =
      philox(copy(state.slice(0, 0, 2).broadcast_to({blocks, 2})),
             concatenate({numbers, numbers * 0, state.slice(0, 2, 4).broadcast_to({blocks, 2})}, 1));
  if (dtype == DType::f32) return {flatten(uniform).slice(0, 0, count).reshape(shape)};
  const Tensor pairs = cast(words, DType::i64).reshape({2 * blocks, 2}).slice(0, 0, count);
  const Tensor bits = remainder(pairs.slice(1, 0, 1), 0x1p31) * 0x1p32 + remainder(pairs.slice(1, 1, 2), 0x1p32);
  return {(dtype == DType::i64 ? bits : floor_divide(bits, 1024) * 0x1p-53).reshape(shape)};
}

const Op& random_op = register_op({.name = "random", .infer = infer, .expand = expand});

/// Of mean 1, from fractions. Those never reach 1, so it is finite.
Tensor waiting_time(const Tensor& fractions) { return 0 - log(1 - fractions); }

}  // namespace

RandomGenerator::RandomGenerator(uint64_t seed, Backend& backend) : seed_(seed), backend_(backend.shared_from_this()) {}

Tensor RandomGenerator::draw(const TensorSpec& spec) {
  const auto word = [](uint64_t bits) { return static_cast<int32_t>(bits); };
  const std::vector state{word(seed_), word(seed_ >> 32), word(draws_), word(draws_ >> 32)};
  ++draws_;
  return dispatch(random_op, {Tensor::from(state, {4}, *backend_)}, spec)[0];
}

Tensor RandomGenerator::fractions(std::string_view name, const TensorSpec& spec, double center, double scale) {
  if (!is_real(spec.dtype)) {
    fail(ErrorKind::invalid_argument, "{}: the dtype is {} but must be a float.", name, treadle::name(spec.dtype));
  }
  if (!std::isfinite(center) || !std::isfinite(scale) || scale < 0) {
    fail(ErrorKind::invalid_argument,
         "{}: it lies at {} with a spread of {}; both must be finite, and the spread not negative.", name, center,
         scale);
  }
  return draw({spec.shape, computed_in(spec.dtype)});
}

Tensor RandomGenerator::uniform(const TensorSpec& spec, double low, double high) {
  const Tensor values = fractions("uniform", spec, low, high - low);
  return cast(low == 0 && high == 1 ? values : values * (high - low) + low, spec.dtype);
}

// The method of Box and Muller.
Tensor RandomGenerator::normal(const TensorSpec& spec, double mean, double deviation) {
  const int64_t count = element_count(spec.shape);
  const Tensor pairs = fractions("normal", {{2, (count + 1) / 2}, spec.dtype}, mean, deviation);
  const Tensor radius = sqrt(2 * waiting_time(pairs.slice(0, 0, 1))) * deviation;
  const Tensor turn = pairs.slice(0, 1, 2) * (2 * std::numbers::pi);
  const Tensor values = flatten(concatenate({radius * cos(turn), radius * sin(turn)}, 0)).slice(0, 0, count);
  return cast(values + mean, spec.dtype).reshape(spec.shape);
}

Tensor RandomGenerator::exponential(const TensorSpec& spec, double mean) {
  return cast(waiting_time(fractions("exponential", spec, 0, mean)) * mean, spec.dtype);
}

Tensor RandomGenerator::laplace(const TensorSpec& spec, double center, double scale) {
  const Tensor first = waiting_time(fractions("laplace", spec, center, scale));
  return cast((first - waiting_time(draw({spec.shape, first.dtype()}))) * scale + center, spec.dtype);
}

Tensor RandomGenerator::gumbel(const TensorSpec& spec, double mode, double scale) {
  const Tensor time = waiting_time(fractions("gumbel", spec, mode, scale));
  const double half_step = time.dtype() == DType::f64 ? 0x1p-54 : 0x1p-25;  // stands in for a fraction of 0
  return cast(mode - log(maximum(time, half_step)) * scale, spec.dtype);
}

Tensor RandomGenerator::integers(const TensorSpec& spec, int64_t low, int64_t high) {
  const auto fits = [&](int64_t value) {
    return spec.dtype == DType::i64 || holds(spec.dtype, static_cast<double>(value));
  };
  int64_t range = 0;
  if (!is_integer(spec.dtype) || high <= low || __builtin_sub_overflow(high, low, &range) || !fits(low) ||
      !fits(high - 1)) {
    fail(ErrorKind::invalid_argument,
         "integers: from {} up to {} must be 1 to 2^63 - 1 values that fit {}, an integer dtype.", low, high,
         name(spec.dtype));
  }
  const auto exactly = [&](int64_t value) { return Tensor::from<int64_t>({value}, {}, *backend_); };
  // Bits past the last whole multiple of the range would favour small values, so they are drawn again.
  const auto excess = static_cast<int64_t>((uint64_t{1} << 63) % range);
  const double chance = static_cast<double>(excess) * 0x1p-63;
  Tensor bits = draw({spec.shape, DType::i64});
  for (double left = chance; left > 0x1p-40; left *= chance) {
    bits = where(greater(bits, exactly(std::numeric_limits<int64_t>::max() - excess)), draw({spec.shape, DType::i64}),
                 bits);
  }
  return cast(remainder(bits, exactly(range)) + exactly(low), spec.dtype);
}

Tensor RandomGenerator::bernoulli(const Shape& shape, double probability) {
  if (!(probability >= 0 && probability <= 1)) {
    fail(ErrorKind::invalid_argument, "bernoulli: the probability is {} but must be from 0 to 1.", probability);
  }
  return less(draw({shape, DType::f32}), probability);
}

Tensor RandomGenerator::permutation(int64_t count) { return argsort(draw({{count}, DType::i64})); }

Tensor RandomGenerator::choice(const Tensor& x, int64_t count, bool replace) {
  const int64_t rows = x.size(0);
  if (count < 0 || (count > rows && (!replace || rows == 0))) {
    fail(ErrorKind::invalid_argument, "choice: {} rows cannot be drawn from {}{}.", count, to_string(x),
         replace ? "" : " without replacement");
  }
  return take(x,
              replace && count > 0 ? integers({{count}, DType::i32}, 0, rows) : permutation(rows).slice(0, 0, count));
}

Tensor RandomGenerator::categorical(const Tensor& logits) {
  return argmax(logits.detach() + gumbel({logits.shape(), computed_in(fractional(logits.dtype()))}), over({-1}));
}

}  // namespace treadle
