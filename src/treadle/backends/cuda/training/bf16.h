// What training's kernels share: matrices of bf16.
#pragma once

#include "treadle/backends/cuda/kernel.h"
#include "treadle/ops/training/bf16_product.h"

namespace treadle::cuda {

using Bf16 = uint16_t;

/// Whether `write_rounded` takes this matrix: one of plain f32 with any strides, or a repacked one.
bool can_round(const Tensor& matrix);
/// As the op "round_rows".
void write_rounded(const Tensor& matrix, Bf16* out, const Stream& stream);
/// A workspace, and the launch that fills it so.
Tensor add_rounded(const Tensor& matrix, Kernel& kernel);

}  // namespace treadle::cuda
