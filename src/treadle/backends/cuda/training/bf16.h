// What training's kernels share: matrices of bf16, and their product on the tensor cores.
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

inline constexpr int product_tile = 128;

/// out = a b + bias + addend, as the op "bf16_product" has it.
struct Bf16Product {
  Bf16ProductAttributes sizes;
  const Bf16* a = nullptr;
  const Bf16* b = nullptr;
  const float* bias = nullptr;
  const float* addend = nullptr;  // may be `out`
  float* out = nullptr;
  int64_t out_stride = 0;  // of the addend's rows too
  /// For experts, and `multiply_in_parts` alone. Where b is a stack that is not transposed, its matrix for each tile of
  /// rows; -1 skips the tile.
  const int32_t* b_of_tile = nullptr;
  /// Likewise. Where each part of the inner dimension begins, at a multiple of `product_tile`, and then the end.
  const int32_t* part_starts = nullptr;
};

/// The scratch memory that `multiply` needs.
int64_t product_scratch_bytes(const Bf16ProductAttributes& sizes, const Properties& properties);
void multiply(const Bf16Product& product, float* scratch, const Stream& stream);
/// Each part of the inner dimension gives a matrix of its own, after the one before.
void multiply_in_parts(const Bf16Product& product, int parts, const Stream& stream);

}  // namespace treadle::cuda
