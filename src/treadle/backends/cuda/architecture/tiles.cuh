// Matrices of 16 x 16 that one warp holds in the layouts of ptx::mma_f16.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "treadle/backends/cuda/ptx.cuh"
#include "treadle/backends/cuda/warp.cuh"

namespace treadle::cuda {

inline constexpr int tile_side = 16;

__device__ inline int own_lane() { return static_cast<int>(threadIdx.x) % warp_size; }

/// In f32. A lane has eight values.
struct Tile {
  float halves[2][4];  // the left and the right eight columns

  __device__ float& operator[](int i) { return halves[i / 4][i % 4]; }
  __device__ float operator[](int i) const { return halves[i / 4][i % 4]; }
  static __device__ int row(int i) { return own_lane() / 4 + i / 2 % 2 * 8; }
  static __device__ int column(int i) { return own_lane() % 4 * 2 + i / 4 * 8 + i % 2; }

  /// `value(i)` gives the lane's value i.
  template <class Value>
  static __device__ __forceinline__ Tile of(Value value) {
    Tile tile;
#pragma unroll
    for (int i = 0; i < 8; ++i) tile[i] = value(i);
    return tile;
  }
};

/// In 16 bits, as four 8 x 8 matrices in memory: the upper left, lower left, upper right and lower right.
struct alignas(16) StoredTile {
  uint32_t words[4][warp_size];
};

/// In f16, or else in bf16.
template <bool Half>
struct PackedTile {
  uint32_t words[4];

  static __device__ __forceinline__ PackedTile of(const Tile& tile) {
    PackedTile packed;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (Half) {
        const __half2 pair = __floats2half2_rn(tile[2 * i], tile[2 * i + 1]);
        packed.words[i] = reinterpret_cast<const uint32_t&>(pair);
      } else {
        const __nv_bfloat162 pair = __floats2bfloat162_rn(tile[2 * i], tile[2 * i + 1]);
        packed.words[i] = reinterpret_cast<const uint32_t&>(pair);
      }
    }
    return packed;
  }

  __device__ __forceinline__ void store(StoredTile& stored) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) stored.words[i][own_lane()] = words[i];
  }

  /// sums += this * other^T
  __device__ __forceinline__ void add_times_transposed(Tile& sums, const PackedTile& other) const {
    multiply(sums.halves[0], other.words[0], other.words[2]);
    multiply(sums.halves[1], other.words[1], other.words[3]);
  }

  /// The same, from shared memory.
  __device__ __forceinline__ void add_times_transposed(Tile& sums, const StoredTile& stored) const {
    PackedTile other;
    ptx::load_matrices(other.words, &stored.words[0][0] + 4 * own_lane());
    add_times_transposed(sums, other);
  }

  /// sums += this * stored, which is in shared memory.
  __device__ __forceinline__ void add_times(Tile& sums, const StoredTile& stored) const {
    uint32_t other[4];
    ptx::load_matrices_transposed(other, &stored.words[0][0] + 4 * own_lane());
    multiply(sums.halves[0], other[0], other[1]);
    multiply(sums.halves[1], other[2], other[3]);
  }

 private:
  __device__ __forceinline__ void multiply(float (&sums)[4], uint32_t upper, uint32_t lower) const {
    if constexpr (Half) {
      ptx::mma_f16(sums, words, upper, lower);
    } else {
      ptx::mma_bf16(sums, words, upper, lower);
    }
  }
};

}  // namespace treadle::cuda
