#include "treadle/compress/channel_scaling.h"

#include <algorithm>
#include <cmath>

#include "treadle/compress/rounding_error.h"

namespace treadle::compress {
namespace {

/// If a block's step followed the mean square of its values, the best exponent would be 0.25.
constexpr float exponents[] = {0, 0.1F, 0.18F, 0.25F, 0.33F};
/// Keeps the neighbour's values, and the activations, far from the ends of f16.
constexpr float most_scale = 16;

/// The even or the odd rows. Scales are made from the one half and tried on the other, or they would fit its noise.
std::vector<RowSample> half_of(std::span<const RowSample> matrices, size_t width, size_t parity) {
  std::vector<RowSample> halves;
  for (const RowSample& matrix : matrices) {
    std::vector<float>& values = halves.emplace_back(RowSample{.dtype = matrix.dtype}).values;
    const size_t first = matrix.values.size() > width ? parity * width : 0;
    for (size_t at = first; at < matrix.values.size(); at += 2 * width) {
      values.insert(values.end(), matrix.values.data() + at, matrix.values.data() + at + width);
    }
  }
  return halves;
}

/// The logarithm of each column's importance over its mean square, less the mean of those.
std::vector<float> claims_of(std::span<const RowSample> matrices, std::span<const float> importance) {
  const size_t width = importance.size();
  std::vector<double> squares(width, 0.02 * static_cast<double>(matrices.size()));
  for (const RowSample& matrix : matrices) {
    double total = 0;
    for (const double value : matrix.values) total += value * value;
    for (size_t i = 0; total > 0 && i < matrix.values.size(); ++i) {
      squares[i % width] += static_cast<double>(width) / total * matrix.values[i] * matrix.values[i];
    }
  }
  std::vector<float> claims(width);
  double sum = 0;
  for (size_t i = 0; i < width; ++i) sum += claims[i] = static_cast<float>(std::log(importance[i] / squares[i]));
  for (float& claim : claims) claim -= static_cast<float>(sum / static_cast<double>(width));
  return claims;
}

std::vector<float> scales_for(std::vector<float> claims, float exponent) {
  for (float& claim : claims) claim = std::clamp(std::exp(claim * exponent), 1 / most_scale, most_scale);
  return claims;
}

double scaled_error(RowSample matrix, std::span<const float> importance, const std::vector<float>& scales) {
  std::vector<float> scaled(importance.begin(), importance.end());
  for (size_t i = 0; i < scaled.size(); ++i) scaled[i] /= scales[i] * scales[i];
  for (size_t i = 0; i < matrix.values.size(); ++i) matrix.values[i] *= scales[i % scales.size()];
  return rounding_error(matrix.dtype, matrix.values, scaled);
}

}  // namespace

std::vector<float> choose_scales(std::span<const RowSample> matrices, std::span<const float> importance,
                                 ThreadPool& pool) {
  const std::vector<float> claims = claims_of(half_of(matrices, importance.size(), 0), importance);
  const std::vector<RowSample> tried = half_of(matrices, importance.size(), 1);
  const int64_t count = std::ssize(matrices);
  std::vector<double> errors(std::size(exponents) * count);  // [exponents, matrices]
  pool.for_each(std::ssize(errors), [&](int64_t i) {
    errors[i] = scaled_error(tried[i % count], importance, scales_for(claims, exponents[i / count]));
  });
  int64_t best = 0;
  double least = 0.99 * static_cast<double>(count);
  for (int64_t trial = 1; trial < std::ssize(exponents); ++trial) {
    double relative = 0;
    for (int64_t i = 0; i < count; ++i) relative += errors[trial * count + i] / errors[i];
    if (relative < least) {
      least = relative;
      best = trial;
    }
  }
  return best == 0 ? std::vector<float>() : scales_for(claims, exponents[best]);
}

}  // namespace treadle::compress
