// One block's part of a product of many tokens, which is bound by arithmetic. Each warp unpacks two units into
// registers, and multiplies them by that column of the block's 64 tokens while the next column arrives.
#pragma once

#include "treadle/backends/cuda/linalg/fragments.cuh"
#include "treadle/backends/cuda/linalg/unit_ring.cuh"

namespace treadle::cuda {

inline constexpr int many_token_warps = 4;
inline constexpr int block_octets = 8;
inline constexpr int block_tokens = 8 * block_octets;

constexpr size_t many_token_shared_bytes(int unit_bytes) {
  return 2 * block_tokens * chunk_bytes + 2 * many_token_warps * unit_bytes;
}

struct ManyTokenWork {
  const std::byte* tiles[2];  // this warp's
  int columns;
  const std::byte* chunks;  // of the block's first token, in column 0
  int64_t column_stride;    // bytes
  int tokens;               // from the first on; only block_tokens count
};

/// By the whole block. `sums` are [octet of tokens][tile], and zero at the start.
template <class Format>
__device__ __forceinline__ void multiply_tiles(const ManyTokenWork& work, LaneSums (&sums)[block_octets][2]) {
  constexpr int stage_bytes = block_tokens * chunk_bytes;
  constexpr int step = many_token_warps * warp_size * 16;
  std::byte* const stages = ptx::dynamic_shared<std::byte>();
  std::byte* const units = stages + 2 * stage_bytes + threadIdx.x / warp_size * 2 * Format::bytes;
  const int valid_bytes = min(work.tokens, block_tokens) * chunk_bytes;
  const auto request = [&](int column) {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      copy_unit(units + side * Format::bytes, work.tiles[side] + column * Format::bytes, Format::bytes);
    }
    const std::byte* from = work.chunks + column * work.column_stride;
#pragma unroll
    for (int i = 0; i < stage_bytes / step; ++i) {
      const int at = i * step + threadIdx.x * 16;
      ptx::copy_async(stages + column % 2 * stage_bytes + at, from + (at < valid_bytes ? at : 0), at < valid_bytes);
    }
    ptx::commit_copies();
  };

  if (work.columns > 0) request(0);
  for (int column = 0; column < work.columns; ++column) {
    ptx::wait_copies<0>();
    __syncthreads();
    const Fragments<Format> first(units);
    const Fragments<Format> second(units + Format::bytes);
    __syncwarp();
    if (column + 1 < work.columns) request(column + 1);
    const std::byte* own = stages + column % 2 * stage_bytes + threadIdx.x % warp_size / 4 * chunk_bytes;
#pragma unroll
    for (int octet = 0; octet < block_octets; ++octet) {
      if (octet == block_octets / 2 && work.tokens <= block_tokens / 2) break;
      const Operand<Format::form> x(ChunkPieces::load(own + octet * 8 * chunk_bytes));
      first.multiply(x, sums[octet][0]);
      second.multiply(x, sums[octet][1]);
    }
  }
}

}  // namespace treadle::cuda
