// Single values of a pool's rows, in any of its dtypes.
#pragma once

#include "treadle/backends/cuda/cache/byte_codes.cuh"
#include "treadle/backends/cuda/cache/pool.h"
#include "treadle/backends/cuda/launch.cuh"

namespace treadle::cuda {

template <DType dtype>
__device__ __forceinline__ float read_coded(const char* row, int column) {
  using Codes = ByteCodes<dtype>;
  const uint32_t code = static_cast<uint8_t>(row[Codes::code_at(column)]);
  return __half2float(Codes::factor(row + Codes::block_at(column))) * __low2float(Codes::levels(code * 0x101));
}

__device__ inline float read_value(DType dtype, const char* row, int column) {
  if (dtype == DType::f32) return reinterpret_cast<const float*>(row)[column];
  if (dtype == DType::f16) return __half2float(reinterpret_cast<const half*>(row)[column]);
  return dtype == DType::q8_0 ? read_coded<DType::q8_0>(row, column) : read_coded<DType::fp8>(row, column);
}

/// The row that a slot names, or null after a report.
__device__ inline char* checked_row(const Pool& pool, const Slots& slots, int slot, int head) {
  if (static_cast<unsigned>(slot) / page_rows < static_cast<unsigned>(pool.pages)) return pool.row(slot, head);
  report(slots.outside, slot, int64_t{pool.pages} * page_rows);
  return nullptr;
}

/// A whole warp writes the columns from `first`, where a block starts, that are below `width`. A lane's values are 32
/// columns apart.
template <DType dtype, int Count>
__device__ __forceinline__ void write_values(char* row, int first, int width, const float (&values)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const int column = first + i * warp_size + threadIdx.x % warp_size;
    if (column >= width) continue;
    if constexpr (dtype == DType::f32) {
      reinterpret_cast<float*>(row)[column] = values[i];
    } else if constexpr (dtype == DType::f16) {
      reinterpret_cast<half*>(row)[column] = __float2half_rn(values[i]);
    } else if (i * warp_size % ByteCodes<dtype>::block_values == 0) {
      ByteCodes<dtype>::write(row + ByteCodes<dtype>::block_at(column), values + i);
    }
  }
}

}  // namespace treadle::cuda
