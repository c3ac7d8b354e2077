#pragma once

#include "treadle/backends/cuda/training/bf16.cuh"
#include "treadle/backends/cuda/training/mixed.h"

namespace treadle::cuda {

/// Dense f32 or bf16 values, taken `Count` at a time, which is 4 or 8. Loading is apart from unpacking, so that a
/// thread's loads overlap.
template <int Count>
struct Mixed {
  struct Piece {
    uint4 low;
    uint4 high;
  };

  Mixed(const Tensor& tensor) : first(data<char>(tensor)), narrow(is_narrow(tensor)) {}

  __device__ bool present() const { return first != nullptr; }

  __device__ __forceinline__ Piece load(int64_t at) const {
    Piece piece = {};
    const char* from = first + at * (narrow ? 2 : 4);
    if (Count == 4 && narrow) {
      const uint2 half = *reinterpret_cast<const uint2*>(from);
      piece.low.x = half.x;
      piece.low.y = half.y;
    } else {
      piece.low = *reinterpret_cast<const uint4*>(from);
    }
    if (Count == 8 && !narrow) piece.high = *reinterpret_cast<const uint4*>(from + 16);
    return piece;
  }

  __device__ __forceinline__ void unpack(float (&values)[Count], const Piece& piece) const {
    const uint32_t words[] = {piece.low.x,  piece.low.y,  piece.low.z,  piece.low.w,
                              piece.high.x, piece.high.y, piece.high.z, piece.high.w};
#pragma unroll
    for (int i = 0; i < Count; ++i)
      values[i] = __uint_as_float(!narrow ? words[i] : i % 2 == 0 ? words[i / 2] << 16 : words[i / 2] & 0xFFFF0000U);
  }

  __device__ __forceinline__ void write(int64_t at, const float (&values)[Count]) const {
    if (!narrow) {
#pragma unroll
      for (int i = 0; i < Count; i += 4)
        *reinterpret_cast<float4*>(first + (at + i) * 4) = {values[i], values[i + 1], values[i + 2], values[i + 3]};
    } else if constexpr (Count == 8) {
      write_eight(reinterpret_cast<Bf16*>(first) + at, values);
    } else {
      *reinterpret_cast<uint2*>(first + at * 2) = {round_pair(values[0], values[1]), round_pair(values[2], values[3])};
    }
  }

  char* first;  // null for an absent tensor
  bool narrow;
};

/// The scratch memory of `sum_columns`.
int64_t column_scratch_bytes(int64_t rows, int64_t columns, const Properties& properties);
/// As the op "column_sums", of f32 too. The rows are `padded_to_eight(columns)` apart.
void sum_columns(const Tensor& matrix, const Tensor& scratch, const Tensor& out, const Stream& stream);

}  // namespace treadle::cuda
