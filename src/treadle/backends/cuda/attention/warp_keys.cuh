// One warp's way through its tiles of 16 keys, in a buffer of its own. Construct it, `start` the first copies as soon
// as the cache holds their keys, and `walk`.
#pragma once

#include "treadle/backends/cuda/attention/new_tokens.cuh"
#include "treadle/backends/cuda/attention/running_softmax.cuh"

namespace treadle::cuda {

struct WarpRoute {
  int first, step;  // its tiles start at first + i * step
  KeyRange keys;    // of the block
  int begin, end;   // columns of the values
  half* buffer;
  const half* queries;
  const Row* rows;
  KeyRange clear;  // what every row sees
};

/// For a cache of any format and width, or with `Whole` for f16 in exactly these. Keys and values have one place each,
/// as f16, which is refilled as soon as it has been multiplied.
template <int KeyWidth, int ValueWidth, bool Whole>
class HalfKeys {
 public:
  static constexpr bool pairs_columns = false;

  __device__ __forceinline__ void start(const CachedHead& cache, const WarpRoute& route) {
    const AttentionProblem& problem = cache.problem;
    const KeyTile opening = cache.tile_at(route.first);
    next_ = cache.tile_at(route.first + route.step);
    later_ = cache.tile_at(route.first + 2 * route.step);
    if (route.first < route.keys.end) {
      cache.copy<KeyWidth, Whole>(route.buffer, problem.keys, opening, 0, problem.keys.width);
      cache.copy<ValueWidth, Whole>(values_in(route), problem.values, opening, route.begin, route.end);
    }
    if (!Whole) cache.prefetch(next_);
  }

  template <class Softmax, class Stage>
  __device__ __forceinline__ void walk(const CachedHead& cache, const WarpRoute& route, const Stage& stage,
                                       Softmax& softmax) {
    const AttentionProblem& problem = cache.problem;
    half* keys = route.buffer;
    half* values = values_in(route);
    for (int first = route.first; first < route.keys.end; first += route.step) {
      const bool more = next_.first < route.keys.end;
      receive_tile<KeyWidth, 1, Whole>(keys, problem.keys, 0, problem.keys.width);
      softmax.score(route.queries + lanes_row() * (KeyWidth + 8),
                    stage.row_or(first + lanes_key(), 0, keys + lanes_key() * (KeyWidth + 8)));
      __syncwarp();
      more ? cache.copy<KeyWidth, Whole>(keys, problem.keys, next_, 0, problem.keys.width) : ptx::commit_copies();
      softmax.adjust(problem, route.rows, route.clear, first);
      receive_tile<ValueWidth, 1, Whole>(values, problem.values, route.begin, route.end);
      softmax.mix(stage.row_or(first + lanes_row(), 1, values + lanes_row() * (ValueWidth + 8)));
      __syncwarp();
      if (!more) break;
      cache.copy<ValueWidth, Whole>(values, problem.values, next_, route.begin, route.end);
      if (!Whole) cache.prefetch(later_);
      next_ = later_;
      later_ = cache.tile_at(later_.first + route.step);
    }
  }

 private:
  __device__ static half* values_in(const WarpRoute& route) { return route.buffer + mma_side * (KeyWidth + 8); }

  KeyTile next_, later_;
};

/// For q8_0 or fp8 in heads of exactly this width. The buffer holds two tiles as they are stored, and codes become f16
/// in registers: by way of shared memory, that would take longer than reading them from the card's.
template <int Width, DType dtype>
class ByteKeys {
 public:
  /// Two neighbouring codes come with one load, so of 16 columns the sums have the even ones first.
  static constexpr bool pairs_columns = true;

  __device__ __forceinline__ void start(const CachedHead& cache, const WarpRoute& route) {
    const KeyTile tiles[2] = {cache.tile_at(route.first), cache.tile_at(route.first + route.step)};
    next_ = cache.tile_at(route.first + 2 * route.step);
#pragma unroll
    for (int i = 0; i < 2; ++i) copy(cache, tiles[i], place_of(route, i));
  }

  template <class Softmax, class Stage>
  __device__ __forceinline__ void walk(const CachedHead& cache, const WarpRoute& route, const Stage& stage,
                                       Softmax& softmax) {
    const int across = threadIdx.x % 4 * 2;
    const int down = threadIdx.x % warp_size / 4;
    int turn = 0;
    for (int first = route.first; first < route.keys.end; first += route.step, turn ^= 1) {
      char* place = place_of(route, turn);
      const auto row = [&](int key, int part) {
        return stage.row_or(first + key, part, place + part * tile_bytes + key * row_bytes);
      };
      const KeyTile later = cache.tile_at(next_.first + route.step);
      ptx::wait_copies<1>();
      __syncwarp();
      score(softmax, route.queries, {row(down, 0), row(down + 8, 0)});
      softmax.adjust(cache.problem, route.rows, route.clear, first);
      const char* values[4];
      unsigned seen = 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        values[i] = row(across + i % 2 + i / 2 * 8, 1);
        seen |= route.keys.holds(first + across + i % 2 + i / 2 * 8) ? 1 << i : 0;
      }
      mix(softmax, values, seen);
      __syncwarp();
      copy(cache, next_, place);
      next_ = later;
    }
    ptx::wait_copies<0>();
  }

 private:
  using Codes = ByteCodes<dtype>;
  static constexpr int row_bytes = Codes::bytes_of(Width);
  static constexpr int tile_bytes = mma_side * row_bytes;
  static constexpr int blocks = Width / Codes::block_values;
  static_assert(4 * tile_bytes <= mma_side * TileWidths{Width, Width}.pair_bytes());

  __device__ static char* place_of(const WarpRoute& route, int turn) {
    return reinterpret_cast<char*>(route.buffer) + turn * 2 * tile_bytes;
  }

  /// Whole tiles, so the rows of keys that nothing sees may hold anything.
  __device__ __forceinline__ static void copy(const CachedHead& cache, const KeyTile& tile, char* place) {
    if (tile.first < cache.stored.end) {
      const int own = threadIdx.x % warp_size * 16;
      const char* keys = cache.rows_of(cache.problem.keys, tile);
      const char* values = cache.problem.values.data + (keys - cache.problem.keys.data);
#pragma unroll
      for (int at = 0; at < tile_bytes; at += warp_size * 16) {
        if (at + own >= tile_bytes) continue;
        ptx::copy_async(place + at + own, keys + at + own);
        ptx::copy_async(place + tile_bytes + at + own, values + at + own);
      }
    }
    ptx::commit_copies();
  }

  /// `keys` are the rows of the tile's keys lane / 4 and 8 more.
  template <class Softmax>
  __device__ __forceinline__ static void score(Softmax& softmax, const half* queries, const char* const (&keys)[2]) {
    half2 factors[2][blocks];
#pragma unroll
    for (int i = 0; i < 2 * blocks; ++i) {
      factors[i % 2][i / 2] = __half2half2(Codes::factor(keys[i % 2] + Codes::block_at(i / 2 * Codes::block_values)));
    }
    softmax.score_with(queries + lanes_row() * (Width + 8), [&](uint32_t(&fragments)[4], int, int column) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        fragments[i] = expand_pair<dtype>(keys[i / 2] + threadIdx.x % 4 * 2 + Codes::code_at(column + i % 2 * 8),
                                          factors[i / 2][column / Codes::block_values]);
      }
    });
  }

  /// `values` are the rows of the keys lane % 4 * 2 and 1, 8 and 9 more, and `seen` has a bit for each.
  template <class Softmax>
  __device__ __forceinline__ static void mix(Softmax& softmax, const char* const (&values)[4], unsigned seen) {
    half2 factors[2][blocks];
#pragma unroll
    for (int i = 0; i < 2 * blocks; ++i) {
      const auto factor = [&](int key) {
        const half stored = Codes::factor(values[key] + Codes::block_at(i / 2 * Codes::block_values));
        return (seen >> key & 1) != 0 ? stored : __ushort_as_half(0);
      };
      factors[i % 2][i / 2] = __halves2half2(factor(i % 2 * 2), factor(i % 2 * 2 + 1));
    }
    softmax.mix_with([&](uint32_t(&fragments)[4], int, int column) {
      const int at = Codes::code_at(column) + threadIdx.x % warp_size / 4 * 2;
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const uint32_t first = read_codes(values[2 * i] + at);
        const uint32_t second = read_codes(values[2 * i + 1] + at);
        const half2 factor = factors[i][column / Codes::block_values];
        fragments[i] = bits_of(__hmul2(Codes::levels(__byte_perm(first, second, 0x4400)), factor));
        fragments[2 + i] = bits_of(__hmul2(Codes::levels(__byte_perm(first, second, 0x5511)), factor));
      }
    });
  }

  KeyTile next_;
};

}  // namespace treadle::cuda
