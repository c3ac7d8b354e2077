// Brings queries, keys and values into shared memory, as f16 rows of Width + 8 values.
#pragma once

#include "treadle/backends/cuda/attention/rows.cuh"
#include "treadle/backends/cuda/cache/pool.cuh"

namespace treadle::cuda {

__device__ __forceinline__ uint32_t pack_halves(float low, float high) { return bits_of(__floats2half2_rn(low, high)); }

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

/// 16 neighbouring keys of a sequence, which never cross a page.
struct KeyTile {
  int first;  // a multiple of 16
  int page;
};

/// One KV head of one sequence. A whole warp calls each function.
struct CachedHead {
  const AttentionProblem& problem;
  int sequence;
  int head;
  KeyRange stored;  // any other key is not read, and becomes zeros

  __device__ __forceinline__ KeyTile tile_at(int first) const {
    return {first, first < stored.end && first + mma_side > stored.begin ? page_of(problem, sequence, first) : 0};
  }

  __device__ __forceinline__ const char* rows_of(const Pool& pool, const KeyTile& tile) const {
    return pool.row(slot_of(problem, tile.page, tile.first), head);
  }

  /// Starts to copy columns [begin, end) of a tile, as they are stored, and closes a group of copies. `Whole`
  /// promises rows of `Width` f16.
  template <int Width, bool Whole = false>
  __device__ __forceinline__ void copy(half* to, const Pool& pool, const KeyTile& tile, int begin, int end) const {
    const int row = threadIdx.x % warp_size / 8;
    const int across = threadIdx.x % 8 * 16;  // bytes
    const char* from = rows_of(pool, tile) + across;
    char* place = reinterpret_cast<char*>(to + row * (Width + 8)) + across;
    if (Whole || (pool.dtype == DType::f16 && pool.width == Width && end == Width)) {
      const unsigned skipped = tile.first + row - stored.begin;
#pragma unroll
      for (int i = 0; i < Width / 16; ++i) {
        const int down = i / (Width / 64) * 4;
        const int right = i % (Width / 64) * 128;
        ptx::copy_async(place + down * 2 * (Width + 8) + right, from + (row + down) * 2 * Width + right,
                        skipped + down < static_cast<unsigned>(stored.end - stored.begin));
      }
    } else {
#pragma unroll 1
      for (int down = 0; down < mma_side; down += 4) {
        // A row of blocks comes with the bytes before it that make it aligned.
        const int first = (row + down) * pool.row_bytes + bytes_of(pool, begin);
        const int bytes = stored.holds(tile.first + row + down) ? (first & 15) + bytes_of(pool, end - begin) : 0;
#pragma unroll
        for (int right = 0; right < 2 * Width; right += 128) {
          ptx::copy_async(place + down * 2 * (Width + 8) + right, from + (first & ~15) + right, across + right < bytes);
        }
      }
    }
    ptx::commit_copies();
  }

  /// Asks L2 for a tile.
  __device__ __forceinline__ void prefetch(const KeyTile& tile) const {
    if (tile.first >= stored.end || threadIdx.x % warp_size != 0) return;
    ptx::bulk_prefetch(rows_of(problem.keys, tile), mma_side * problem.keys.row_bytes);
    if (problem.values.data == problem.keys.data) return;
    ptx::bulk_prefetch(rows_of(problem.values, tile), mma_side * problem.values.row_bytes);
  }

  /// In whole blocks.
  __device__ static int bytes_of(const Pool& pool, unsigned values) {
    if (pool.dtype == DType::f16) return 2 * values;
    return pool.dtype == DType::fp8 ? ByteCodes<DType::fp8>::bytes_of(values)
                                    : ByteCodes<DType::q8_0>::bytes_of(values);
  }
};

/// A warp turns the rows that CachedHead::copy brought into f16, where they lie.
template <int Width, DType dtype>
__device__ __forceinline__ void expand_tile(half* tile, const Pool& pool, int begin, int end) {
  using Codes = ByteCodes<dtype>;
  const int column = threadIdx.x % 8 * 8;
#pragma unroll 1
  for (int row = threadIdx.x % warp_size / 8; row < mma_side; row += 4) {
    half* place = tile + row * (Width + 8);
    const char* blocks = reinterpret_cast<const char*>(place) + ((row * pool.row_bytes + Codes::bytes_of(begin)) & 15);
    uint4 expanded[Width / 64];
#pragma unroll
    for (int i = 0; i < Width / 64; ++i) {
      const char* own = blocks + i * Codes::bytes_of(64);
      const half2 factor = __half2half2(Codes::factor(own + Codes::block_at(column)));
      const auto pair = [&](int j) { return expand_pair<dtype>(own + Codes::code_at(column) + 2 * j, factor); };
      expanded[i] = {pair(0), pair(1), pair(2), pair(3)};
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < Width / 64; ++i) {
      *reinterpret_cast<uint4*>(place + 64 * i + column) = begin + 64 * i + column < end ? expanded[i] : uint4{};
    }
  }
  __syncwarp();
}

/// A warp waits for all but `Pending` groups of its copies, and turns the tile that they brought into f16.
template <int Width, int Pending, bool Whole = false>
__device__ __forceinline__ void receive_tile(half* tile, const Pool& pool, int begin, int end) {
  ptx::wait_copies<Pending>();
  __syncwarp();
  if (Whole || pool.dtype == DType::f16) return;
  if (pool.dtype == DType::fp8) return expand_tile<Width, DType::fp8>(tile, pool, begin, end);
  expand_tile<Width, DType::q8_0>(tile, pool, begin, end);
}

}  // namespace treadle::cuda
