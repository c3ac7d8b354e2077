#pragma once

#include "treadle/backends/cuda/architecture/grouped_product.h"
#include "treadle/backends/cuda/elementwise/activation.cuh"

namespace treadle::cuda {

/// Before the activation. It compares, which keeps a NaN.
__device__ __forceinline__ void clamp_gate(const GateClamp& clamp, float& gate, float& up) {
  gate = (gate > clamp.limit ? clamp.limit : gate) * clamp.alpha;
  up = __fdividef((fabsf(up) > clamp.limit ? copysignf(clamp.limit, up) : up) + 1, clamp.alpha);
}

/// From the sums of one row of one layer to its result. The biases are loaded at once, and arrive while sums are made.
class RowResult {
 public:
  __device__ __forceinline__ RowResult(const GroupedProduct& product, int layer, int row) : product_(product) {
    const int at = layer * product.rows + min(row, product.rows - 1);
    if (product.bias != nullptr) bias_ = product.bias[at];
    if (product.up_bias != nullptr) up_bias_ = product.up_bias[at];
  }

  __device__ __forceinline__ float operator()(float sum, float up_sum) const {
    float gate = sum + bias_;
    float up = up_sum + up_bias_;
    if (product_.up_units == nullptr) return gate;
    if (product_.clamps) clamp_gate(product_.clamp, gate, up);
    return activate(product_.activation, gate) * up;
  }

 private:
  const GroupedProduct& product_;
  float bias_ = 0;
  float up_bias_ = 0;
};

}  // namespace treadle::cuda
