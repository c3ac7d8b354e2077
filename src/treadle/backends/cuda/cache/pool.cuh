// Single values of a pool's rows, in any of its dtypes.
#pragma once

#include <cuda_fp16.h>

#include "treadle/backends/cuda/cache/pool.h"
#include "treadle/backends/cuda/launch.cuh"
#include "treadle/backends/cuda/warp.cuh"

namespace treadle::cuda {

__device__ inline float read_value(DType dtype, const char* row, int column) {
  if (dtype == DType::f32) return reinterpret_cast<const float*>(row)[column];
  if (dtype == DType::f16) return __half2float(reinterpret_cast<const half*>(row)[column]);
  const char* block = row + column / 32 * q8_0_bytes;
  return __half2float(*reinterpret_cast<const half*>(block)) * reinterpret_cast<const int8_t*>(block)[2 + column % 32];
}

/// The row that a slot names, or null after a report.
__device__ inline char* checked_row(const Pool& pool, const Slots& slots, int slot, int head) {
  if (static_cast<unsigned>(slot) / page_rows < static_cast<unsigned>(pool.pages)) return pool.row(slot, head);
  report(slots.outside, slot, int64_t{pool.pages} * page_rows);
  return nullptr;
}

/// For q8_0, a whole warp calls it with the 32 values of one block.
template <DType dtype>
__device__ __forceinline__ void write_value(char* row, int column, float value) {
  if constexpr (dtype == DType::f32) {
    reinterpret_cast<float*>(row)[column] = value;
  } else if constexpr (dtype == DType::f16) {
    reinterpret_cast<half*>(row)[column] = __float2half_rn(value);
  } else {
    // Magnitudes order like their bits, with NaN on top, so that it reaches the scale.
    const float scale = __uint_as_float(__reduce_max_sync(all_lanes, __float_as_uint(fabsf(value)))) / 127;
    char* block = row + column / 32 * q8_0_bytes;
    if (column % 32 == 0) *reinterpret_cast<half*>(block) = __float2half_rn(scale);
    block[2 + column % 32] = static_cast<char>(__float2int_rn(scale > 0 ? roundf(value * (1 / scale)) : 0));
  }
}

}  // namespace treadle::cuda
