// `Finish::exponentiate`, on a warp's sums as product_epilogue.cuh describes them.
#pragma once

#include "treadle/backends/cuda/ptx.cuh"
#include "treadle/backends/cuda/training/bf16_product.h"
#include "treadle/backends/cuda/warp.cuh"

namespace treadle::cuda {

__device__ __forceinline__ float capped_logit(const Powers& powers, float sum) {
  constexpr float twice_log2_of_e = 2.885390082f;
  const float ratio = ptx::exp2(sum * __fdividef(powers.scale * twice_log2_of_e, powers.cap));
  return powers.cap - __fdividef(2 * powers.cap, ratio + 1);  // cap tanh
}

/// `row` is this lane's, and `sums` its pairs in that row, which lie four values apart.
template <bool Capped>
__device__ __forceinline__ void exponentiate_row(float* sums, const Bf16Product& product, int row, int left) {
  constexpr int count = powers_width / 4;
  const Powers& powers = product.powers;
  const auto value = [&](int i) -> float& { return sums[i / 2 * 4 + i % 2]; };
  const auto in_group = static_cast<int>(threadIdx.x % 4 * 2);
  const int inside = static_cast<int>(product.sizes.columns) - left;
  const bool exists = row < product.sizes.rows && inside > 0;
  const float offset = exists ? powers.offsets[row] : 0;
  const unsigned target = exists ? static_cast<unsigned>(powers.targets[row]) - left - in_group : ~0U;
#pragma unroll
  for (int i = 0; i < count; ++i) value(i) = Capped ? capped_logit(powers, value(i)) : value(i) * powers.scale;
  if (inside < powers_width) {
#pragma unroll
    for (int i = 0; i < count; ++i) value(i) = i / 2 * 8 + i % 2 + in_group < inside ? value(i) : -INFINITY;
  }
  float greatest = -1e30f;
#pragma unroll
  for (int i = 0; i < count; ++i) greatest = fmaxf(greatest, value(i));
  greatest = warp_max<4>(greatest);
  if (target < powers_width && target % 8 < 2) {
    float logit = 0;
#pragma unroll
    for (int i = 0; i < count; ++i) logit = target == i / 2 * 8U + i % 2 ? value(i) : logit;
    powers.target_logits[row] = logit;
  }
  const float factor = ptx::exp2(greatest - offset);
  float total = 0;
#pragma unroll
  for (int i = 0; i < count; ++i) {
    const float power = ptx::exp2(value(i) - greatest);
    const float squashed = fmaxf(__fdividef(value(i), powers.cap), -1);
    total += power;
    value(i) = Capped ? power * factor * (1 - squashed * squashed) : power * factor;
  }
  total = warp_sum<4>(total);
  if (exists && in_group == 0)
    powers.log_totals[left / powers_width * product.sizes.rows + row] = greatest + __log2f(total);
}

__device__ __forceinline__ void exponentiate(float* sums, const Bf16Product& product, int top, int left) {
  const int row = top + static_cast<int>(threadIdx.x % warp_size / 4);
  if (product.powers.cap > 0) {
    exponentiate_row<true>(sums, product, row, left);
    exponentiate_row<true>(sums + 2, product, row + 8, left);
  } else {
    exponentiate_row<false>(sums, product, row, left);
    exponentiate_row<false>(sums + 2, product, row + 8, left);
  }
}

}  // namespace treadle::cuda
