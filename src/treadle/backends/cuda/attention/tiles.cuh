// Brings queries, keys and values into shared memory, as f16 rows of Width + 8 values.
#pragma once

#include "treadle/backends/cuda/attention/rows.cuh"
#include "treadle/backends/cuda/cache/pool.cuh"

namespace treadle::cuda {

__device__ __forceinline__ uint32_t pack_halves(float low, float high) {
  const half2 pair = __floats2half2_rn(low, high);
  return *reinterpret_cast<const uint32_t*>(&pair);
}

/// A block scales the queries of `count` rows.
template <int Width>
__device__ void stage_queries(half* to, const AttentionProblem& problem, const Row* rows, int count) {
  constexpr int pieces = Width / 4;
  constexpr int together = 8;
  for (int first = threadIdx.x; first < count * pieces; first += together * blockDim.x) {
    float4 loaded[together];
#pragma unroll
    for (int i = 0; i < together; ++i) {
      const unsigned piece = first + i * blockDim.x;
      const int column = piece % pieces * 4;
      loaded[i] = {};
      if (static_cast<int>(piece) >= count * pieces || column >= problem.keys.width) continue;
      const float* query = problem.query.data + int64_t{rows[piece / pieces].index} * problem.keys.width;
      loaded[i] = __ldcg(reinterpret_cast<const float4*>(query + column));
    }
#pragma unroll
    for (int i = 0; i < together; ++i) {
      const unsigned piece = first + i * blockDim.x;
      if (static_cast<int>(piece) >= count * pieces) continue;
      const float4 x = loaded[i];
      const float scale = problem.scale;
      *reinterpret_cast<uint2*>(to + piece / pieces * (Width + 8) + piece % pieces * 4) = {
          pack_halves(x.x * scale, x.y * scale), pack_halves(x.z * scale, x.w * scale)};
    }
  }
}

/// Eight values of a q8_0 row. Its blocks are aligned to two bytes only.
__device__ inline uint4 expand_q8_0(const char* row, int column) {
  const auto* block = reinterpret_cast<const uint16_t*>(row + column / 32 * q8_0_bytes);
  const float scale = __half2float(__ushort_as_half(block[0]));
  const auto pair = [&](int i) {
    const uint16_t codes = block[1 + column % 32 / 2 + i];
    return pack_halves(scale * static_cast<int8_t>(codes), scale * static_cast<int8_t>(codes >> 8));
  };
  return {pair(0), pair(1), pair(2), pair(3)};
}

/// 16 neighbouring keys of one KV head, which never cross a page.
struct KeyTile {
  int first;        // a multiple of 16
  int slot;         // of the first
  KeyRange stored;  // any other key is not read, and becomes zeros

  __device__ static KeyTile at(const AttentionProblem& problem, int sequence, int first, const KeyRange& stored) {
    const bool any = first < stored.end && first + mma_side > stored.begin;
    return {first, any ? slot_of(problem, sequence, first) : 0, stored};
  }
};

/// A warp starts to copy columns [begin, end) of a tile, and closes a group of copies. q8_0 has to pass through
/// registers, `Together` groups of four rows at a time.
template <int Width, int Together>
__device__ __forceinline__ void copy_tile(half* to, const Pool& pool, int head, const KeyTile& tile, int begin,
                                          int end) {
  const int row = threadIdx.x % warp_size / 8;
  const int column = threadIdx.x % 8 * 8;
  const char* from = pool.row(tile.slot, head) + row * pool.row_bytes;
  to += row * (Width + 8) + column;
  const auto is_stored = [&](int down, int across) {
    return tile.stored.holds(tile.first + row + down) && begin + column + across < end;
  };
  if (pool.dtype == DType::f16) {
    from += 2 * (begin + column);
#pragma unroll
    for (int down = 0; down < mma_side; down += 4, from += 4 * pool.row_bytes) {
#pragma unroll
      for (int across = 0; across < Width; across += 64) {
        ptx::copy_async(to + down * (Width + 8) + across, from + 2 * across, is_stored(down, across));
      }
    }
  } else {
#pragma unroll 1
    for (int first = 0; first < mma_side; first += 4 * Together) {
      uint4 expanded[Together][Width / 64];
#pragma unroll
      for (int i = 0; i < Together * (Width / 64); ++i) {
        const int down = first + i % Together * 4;
        const int across = i / Together * 64;
        expanded[i % Together][i / Together] =
            is_stored(down, across) ? expand_q8_0(from + down * pool.row_bytes, begin + column + across) : uint4{};
      }
#pragma unroll
      for (int i = 0; i < Together * (Width / 64); ++i) {
        half* place = to + (first + i % Together * 4) * (Width + 8) + i / Together * 64;
        *reinterpret_cast<uint4*>(place) = expanded[i % Together][i / Together];
      }
    }
  }
  ptx::commit_copies();
}

/// A warp asks L2 for a tile.
__device__ inline void prefetch_tile(const Pool& pool, int head, const KeyTile& tile) {
  constexpr int line_bytes = 128;
  const int bytes = min(tile.stored.end - tile.first, mma_side) * pool.row_bytes;
  for (int at = threadIdx.x % warp_size * line_bytes; at < bytes; at += warp_size * line_bytes) {
    ptx::prefetch(pool.row(tile.slot, head) + at);
  }
}

}  // namespace treadle::cuda
