#include "treadle/engine/encoding/pooling.h"

#include <algorithm>
#include <cmath>

namespace treadle {
namespace {

/// One value of an embedding, from every `stride`th of the states.
double pool(Pooling mode, std::span<const float> states, size_t stride) {
  const size_t tokens = (states.size() + stride - 1) / stride;
  if (mode == Pooling::first || mode == Pooling::last)
    return states[mode == Pooling::first ? 0 : (tokens - 1) * stride];
  double result = mode == Pooling::max ? states[0] : 0;
  for (size_t token = 0; token < tokens; ++token) {
    const double value = states[token * stride];
    const double weight = mode == Pooling::weighted_mean ? static_cast<double>(token + 1) : 1;
    result = mode == Pooling::max ? std::max(result, value) : result + weight * value;
  }
  const auto count = static_cast<double>(tokens);
  if (mode == Pooling::weighted_mean) return result / (count * (count + 1) / 2);
  if (mode == Pooling::mean_sqrt_length) return result / std::sqrt(count);
  return mode == Pooling::mean ? result / count : result;
}

}  // namespace

std::vector<float> pooled(std::span<const float> states, const EncoderConfig& encoder) {
  std::vector<float> values;
  double squares = 0;
  for (const Pooling mode : encoder.pooling) {
    for (int64_t column = 0; column < encoder.hidden; ++column) {
      const double value = pool(mode, states.subspan(column), encoder.hidden);
      squares += value * value;
      values.push_back(static_cast<float>(value));
    }
  }
  if (encoder.normalizes) {
    for (float& value : values) value = static_cast<float>(value / std::max(std::sqrt(squares), 1e-12));
  }
  return values;
}

}  // namespace treadle
