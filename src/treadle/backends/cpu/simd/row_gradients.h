// The backward pass along one token's values: norms, activations and cross-entropy.
#pragma once

#include "treadle/backends/cpu/simd/rows.h"
#include "treadle/backends/cpu/training_routines.h"

namespace treadle::cpu::TREADLE_SET {

TREADLE_INLINE Floats logistic(Floats x) { return 1.0f / (1.0f + exponential(-x)); }

/// cap * tanh(x / cap). Near 0 a series keeps the digits that the difference would lose.
TREADLE_INLINE Floats capped(Floats x, float cap) {
  const Floats t = x * (1 / cap);
  const Floats square = t * t;
  const Floats series = x + x * square * (-1.0f / 3 + square * (2.0f / 15 - square * (17.0f / 315)));
  return square < 0.04f ? series : cap - 2 * cap / (exponential(t + t) + 1.0f);
}

/// The derivative of `capped`, from its result.
TREADLE_INLINE Floats cap_slope(Floats result, float cap) { return 1.0f - result * result * (1 / (cap * cap)); }

inline void differentiate_norm(const NormRow& given) {
  const NormRow row = given;  // which no store can change
  const int64_t width = row.width;
  const float mean = row.centered ? mean_of(row.x, width, [](Floats values) { return values; }) : 0;
  const float variance = mean_of(row.x, width, [mean](Floats values) { return (values - mean) * (values - mean); });
  const float scale = 1 / __builtin_sqrtf(variance + row.epsilon);
  const auto normalized = [&](int64_t i) { return (load_first(row.x + i, width - i) - mean) * scale; };
  const auto weighted = [&](int64_t i) {
    return load_first(row.gradient + i, width - i) * load_first(row.weight + i, width - i);
  };
  Floats sums{};
  Floats products{};
  for (int64_t i = 0; i < width; i += lanes) {
    sums += weighted(i);
    products += weighted(i) * normalized(i);
  }
  const float level = row.centered ? sum_of(sums) / static_cast<float>(width) : 0;
  const float along = sum_of(products) / static_cast<float>(width);
  for (int64_t i = 0; i < width; i += lanes) {
    const int64_t left = width - i;
    store_first(row.of_x + i, left, (weighted(i) - level - normalized(i) * along) * scale);
    if (row.of_weight == nullptr) continue;
    const Floats gradient = load_first(row.gradient + i, left);
    store_first(row.of_weight + i, left, load_first(row.of_weight + i, left) + gradient * normalized(i));
    store_first(row.of_bias + i, left, load_first(row.of_bias + i, left) + gradient);
  }
}

struct ValueAndSlope {
  Floats value;
  Floats slope;
};

TREADLE_INLINE ValueAndSlope with_slope(Activation function, Floats x) {
  // Of x * logistic(u), given x times u's derivative.
  const auto gated = [x](Floats u, Floats growth) {
    const Floats gate = logistic(u);
    return ValueAndSlope{x * gate, gate * (1.0f + growth * (1.0f - gate))};
  };
  switch (function) {
    case Activation::silu: return gated(x, x);
    case Activation::gelu_tanh:
      return gated(1.59576912f * (x + 0.044715f * x * x * x), 1.59576912f * (x + 0.134145f * x * x * x));
    case Activation::gelu: {
      const Floats below = normal_distribution(x);
      return {x * below, below + x * 0.39894228f * exponential(-0.5f * x * x)};
    }
    case Activation::sigmoid: return {logistic(x), logistic(x) * logistic(-x)};
    case Activation::relu: break;
  }
  return {x < 0.0f ? Floats{} : x, x > 0.0f ? repeat(1.0f) : Floats{}};
}

inline void differentiate_activation(Activation function, const float* x, const float* up, const float* gradient,
                                     int64_t count, float* of_x, float* of_up) {
  for (int64_t i = 0; i < count; i += lanes) {
    const auto [value, slope] = with_slope(function, load_first(x + i, count - i));
    Floats given = load_first(gradient + i, count - i);
    if (up != nullptr) {
      store_first(of_up + i, count - i, given * value);
      given *= load_first(up + i, count - i);
    }
    store_first(of_x + i, count - i, given * slope);
  }
}

inline float cross_entropy(const LogitRow& given) {
  const LogitRow row = given;
  const auto logits_at = [&](int64_t i) {
    const int64_t left = row.classes - i;
    if (left >= lanes) return load<Floats>(row.values + i);
    return lane_numbers() < static_cast<int32_t>(left) ? load_first(row.values + i, left) : repeat(-__builtin_inff());
  };
  Floats greatest = repeat(-__builtin_inff());
  for (int64_t i = 0; i < row.classes; i += lanes) {
    const Floats scaled = load_first(row.values + i, row.classes - i) * row.scale;
    store_first(row.values + i, row.classes - i, row.cap > 0 ? capped(scaled, row.cap) : scaled);
    greatest = larger(logits_at(i), greatest);
  }
  const float top = largest_of(greatest);
  double total = 0;  // of a hundred thousand terms, most of them tiny
  for (int64_t begin = 0; begin < row.classes; begin += 32 * lanes) {
    Floats part{};
    for (int64_t i = begin; i < smaller<int64_t>(begin + 32 * lanes, row.classes); i += lanes)
      part += exponential(logits_at(i) - top);
    total += sum_of(part);
  }
  const auto loss = static_cast<float>(__builtin_log(total) + (top - row.values[row.target]));
  const auto share = static_cast<float>(1 / total);
  for (int64_t i = 0; i < row.classes; i += lanes) {
    const Floats logits = load_first(row.values + i, row.classes - i);
    const Floats right = lane_numbers() == static_cast<int32_t>(row.target - i) ? repeat(1.0f) : Floats{};
    const Floats gradient = (exponential(logits - top) * share - right) * row.scale;
    store_first(row.values + i, row.classes - i, row.cap > 0 ? gradient * cap_slope(logits, row.cap) : gradient);
  }
  return loss;
}

}  // namespace treadle::cpu::TREADLE_SET
