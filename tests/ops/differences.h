#pragma once

#include <numeric>

#include "ops/reference.h"

namespace treadle::testing {

/// Central differences of the sum of function(inputs) * gradient, in each value of one input.
inline Array differences(const std::function<Array(const Arrays&)>& function, Arrays inputs, size_t index,
                         const Array& gradient) {
  constexpr double step = 1e-6;
  const Array centre = inputs[index];
  return reference::generate(centre.shape, DType::f32, [&](int64_t i) {
    const auto total_at = [&](double value) {
      inputs[index].values[i] = value;
      const Array y = function(inputs);
      inputs[index].values[i] = centre[i];
      return std::inner_product(y.values.begin(), y.values.end(), gradient.values.begin(), 0.0);
    };
    return (total_at(centre[i] + step) - total_at(centre[i] - step)) / (2 * step);
  });
}

}  // namespace treadle::testing
