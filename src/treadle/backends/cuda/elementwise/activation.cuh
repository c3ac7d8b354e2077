#pragma once

#include <cuda_runtime.h>

#include "treadle/ops/elementwise/activation.h"

namespace treadle::cuda {

__device__ __forceinline__ float activate(Activation function, float x) {
  switch (function) {
    case Activation::silu: return __fdividef(x, 1 + __expf(-x));
    case Activation::gelu: return 0.5F * x * (1 + erff(x * 0.70710678F));
    case Activation::gelu_tanh: return __fdividef(x, 1 + __expf(-1.59576912F * (x + 0.044715F * x * x * x)));
    default: return x < 0 ? 0 : x;
  }
}

}  // namespace treadle::cuda
