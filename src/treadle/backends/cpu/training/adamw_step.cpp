#include <algorithm>
#include <cmath>
#include <limits>

#include "treadle/backends/cpu/kernel.h"
#include "treadle/ops/training/adamw_step.h"

namespace treadle::cpu {
namespace {

/// The moments of a row that gets no gradient fade into subnormal numbers and stay there, and those are slow.
float flushed(float x) { return std::abs(x) < std::numeric_limits<float>::min() ? 0 : x; }

// Memory bounds this loop, so the baseline's vectors are enough.
void update(float* __restrict values, float* __restrict first, float* __restrict second,
            const float* __restrict gradient, const float* rates, const AdamWAttributes& attributes, Range range) {
  const auto beta1 = static_cast<float>(attributes.beta1);
  const auto beta2 = static_cast<float>(attributes.beta2);
  const auto rest1 = static_cast<float>(1 - attributes.beta1);
  const auto rest2 = static_cast<float>(1 - attributes.beta2);
  const auto epsilon = static_cast<float>(attributes.epsilon);
  const auto decay = static_cast<float>(rates[0] * attributes.weight_decay);
  const float scale = rates[1];
  const float step = rates[0] / rates[2];
  const float correction = 1 / std::sqrt(rates[3]);
  for (int64_t i = range.begin; i < range.end; ++i) {
    const float scaled = gradient[i] * scale;
    const float mean = beta1 * first[i] + rest1 * scaled;
    const float square = beta2 * second[i] + rest2 * scaled * scaled;
    values[i] -= step * mean / (std::sqrt(square) * correction + epsilon) + decay * values[i];
    first[i] = flushed(mean);
    second[i] = flushed(square);
  }
}

}  // namespace

bool adamw_step_kernel(const Node& node, Kernel& kernel) {
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  kernel.add_loop(node.inputs[0].count(), 4, [in = node.inputs, attributes = node.get<AdamWAttributes>()](Range range) {
    update(data<float>(in[0]), data<float>(in[1]), data<float>(in[2]), data<float>(in[3]), data<float>(in[4]),
           attributes, range);
  });
  return true;
}

}  // namespace treadle::cpu
