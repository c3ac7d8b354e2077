// Dispatches that several kernels add.
#pragma once

#include "treadle/backends/webgpu/kernel.h"
#include "treadle/ops/elementwise/activation.h"
#include "treadle/ops/reduce/norm.h"

namespace treadle::webgpu {

/// Adds the op "norm", into a contiguous `y`.
void add_norm(Kernel& kernel, const Tensor& x, const Tensor& weight, const Tensor& bias,
              const NormAttributes& attributes, const Tensor& y);

/// Adds the op "activation", into a contiguous `y`, which may be `up`.
void add_activation(Kernel& kernel, const Tensor& x, Activation function, const Tensor& up, const Tensor& y);

/// The threads that share a line of that length: a power of two, up to `most`.
int64_t lanes_for(int64_t length, int64_t most);

}  // namespace treadle::webgpu
