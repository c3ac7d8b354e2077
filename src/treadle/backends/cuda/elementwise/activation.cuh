#pragma once

#include <cuda_runtime.h>

#include "treadle/ops/elementwise/activation.h"

namespace treadle::cuda {

__device__ inline float activate(Activation function, float x) {
  constexpr float root_of_half = 0.707106781f;
  constexpr float root_of_eight_over_pi = 1.595769122f;
  if (function == Activation::relu) return x < 0 ? 0 : x;
  if (function == Activation::gelu) return 0.5f * x * erfcf(-x * root_of_half);
  if (function == Activation::sigmoid) return 1 / (1 + expf(-x));
  // (1 + tanh(z)) / 2 is the logistic function of 2z.
  const float gate = function == Activation::silu ? x : root_of_eight_over_pi * (x + 0.044715f * x * x * x);
  return x / (1 + expf(-gate));
}

}  // namespace treadle::cuda
