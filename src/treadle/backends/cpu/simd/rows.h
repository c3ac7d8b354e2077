// Work along one token's values: norms, activations, and the end of a product.
#pragma once

#include "treadle/backends/cpu/routines.h"
#include "treadle/backends/cpu/simd/vector.h"

namespace treadle::cpu::TREADLE_SET {

/// The mean of `term(x)` over a row, in four interleaved chains. Lanes past the end are left out.
template <class Term>
TREADLE_INLINE float mean_of(const float* x, int64_t width, Term term) {
  Floats sums[4] = {};
  int64_t i = 0;
  for (; i + 4 * lanes <= width; i += 4 * lanes) {
    TREADLE_UNROLL
    for (int chain = 0; chain < 4; ++chain) sums[chain] += term(load<Floats>(x + i + chain * lanes));
  }
  for (; i < width; i += lanes) {
    sums[0] += lane_numbers() < static_cast<int32_t>(width - i) ? term(load_first(x + i, width - i)) : Floats{};
  }
  return sum_of((sums[0] + sums[1]) + (sums[2] + sums[3])) / static_cast<float>(width);
}

inline void normalize(const float* x, const float* weight, const float* bias, int64_t width, float epsilon,
                      bool centered, float* out) {
  const float mean = centered ? mean_of(x, width, [](Floats values) { return values; }) : 0;
  const float variance = mean_of(x, width, [mean](Floats values) { return (values - mean) * (values - mean); });
  const float scale = 1 / __builtin_sqrtf(variance + epsilon);
  for (int64_t i = 0; i < width; i += lanes) {
    Floats values = (load_first(x + i, width - i) - mean) * scale * load_first(weight + i, width - i);
    if (bias != nullptr) values += load_first(bias + i, width - i);
    store_first(out + i, width - i, values);
  }
}

/// The standard normal distribution function, by Abramowitz and Stegun's 7.1.26 (within 1e-7).
TREADLE_INLINE Floats normal_distribution(Floats x) {
  const Floats z = as_floats(as_ints(x) & INT32_MAX) * 0.70710678f;
  const Floats t = 1.0f / (1.0f + 0.3275911f * z);
  const Floats series =
      t * (0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
  const Floats tail = 0.5f * series * exponential(-z * z);
  return x < 0.0f ? tail : 1.0f - tail;
}

TREADLE_INLINE Floats activated(Activation function, Floats x) {
  switch (function) {
    case Activation::silu: return x / (1.0f + exponential(-x));
    case Activation::gelu: return x * normal_distribution(x);
    case Activation::gelu_tanh: return x / (1.0f + exponential(-1.59576912f * (x + 0.044715f * x * x * x)));
    case Activation::sigmoid: return 1.0f / (1.0f + exponential(-x));
    case Activation::relu: break;
  }
  return x < 0.0f ? Floats{} : x;
}

inline void activate(Activation function, const float* x, const float* up, int64_t count, float* out) {
  for (int64_t i = 0; i < count; i += lanes) {
    Floats values = activated(function, load_first(x + i, count - i));
    if (up != nullptr) values *= load_first(up + i, count - i);
    store_first(out + i, count - i, values);
  }
}

/// One vector of one token's rows, from `row`, of which `count` exist.
TREADLE_INLINE void finish_rows(const PanelResult& result, int token, int row, int count) {
  const auto biased = [&](const float* sums, const float* bias) {
    const auto values = load<Floats>(sums + token * panel_rows + row);
    return bias != nullptr ? values + load_first(bias + row, count) : values;
  };
  const int64_t at = token * result.stride + row;
  Floats values = biased(result.sums, result.bias);
  if (result.activation != nullptr) values = activated(*result.activation, values);
  if (result.up_sums != nullptr) values *= biased(result.up_sums, result.up_bias);
  if (result.residual != nullptr) values += load_first(result.residual + at, count);
  store_first(result.out + at, count, values);
}

inline void finish_panel(const PanelResult& result) {
  for (int token = 0; token < result.tokens; ++token) {
    for (int row = 0; row < result.rows; row += lanes) finish_rows(result, token, row, result.rows - row);
  }
}

inline void to_f16(const float* values, int64_t count, uint16_t* out) {
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) store_f16(out + i, load<Floats>(values + i));
  if (i == count) return;
  uint16_t rest[lanes];
  store_f16(rest, load_first(values + i, count - i));
  __builtin_memcpy(out + i, rest, sizeof(uint16_t) * (count - i));
}

}  // namespace treadle::cpu::TREADLE_SET
