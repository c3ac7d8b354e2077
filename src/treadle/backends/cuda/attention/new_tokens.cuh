// The decode kernel's own norms, RoPE and cache write. A warp takes a head at a time.
#pragma once

#include "treadle/backends/cuda/attention/rows.cuh"
#include "treadle/backends/cuda/cache/pool.cuh"
#include "treadle/backends/cuda/position/rotation.cuh"

namespace treadle::cuda {

/// Loading is apart from use, so that a warp waits for several heads at once.
template <int Width>
class LoadedHead {
 public:
  __device__ __forceinline__ void load(const Heads& heads, int64_t index, int width, const Rotation& rotation) {
    const float* x = heads.data + index * width;
#pragma unroll
    for (int i = 0; i < each; ++i) {
      const int column = min(column_of(i), width - 1);
      const int partner = Pairing::of(rotation, column).partner;
      values_[i] = {__ldcg(x + column), __ldcg(x + partner)};
      if (heads.norm_weight != nullptr) weights_[i] = {heads.norm_weight[column], heads.norm_weight[partner]};
    }
  }

  /// Writes f16(finish(column, value)) for each normed and turned value, and zeros up to Width.
  template <class Finish>
  __device__ __forceinline__ void stage(half* to, const Heads& heads, int width, const Rotation& rotation,
                                        const float2* turns, const Finish& finish) {
    if (heads.norm_weight != nullptr) normalize(width, heads.epsilon);
#pragma unroll
    for (int i = 0; i < each; ++i) {
      const int column = column_of(i);
      const float turned = Pairing::of(rotation, column).turn(values_[i].x, values_[i].y, turns);
      to[column] = __float2half_rn(column < width ? finish(column, turned) : 0);
    }
  }

 private:
  static constexpr int each = Width / warp_size;

  __device__ static int column_of(int i) { return i * warp_size + threadIdx.x % warp_size; }

  __device__ __forceinline__ void normalize(int width, float epsilon) {
    float squares = 0;
#pragma unroll
    for (int i = 0; i < each; ++i) squares += column_of(i) < width ? values_[i].x * values_[i].x : 0;
    const float factor = rsqrtf(__fdividef(warp_sum(squares), static_cast<float>(width)) + epsilon);
#pragma unroll
    for (int i = 0; i < each; ++i) {
      values_[i] = {values_[i].x * factor * weights_[i].x, values_[i].y * factor * weights_[i].y};
    }
  }

  float2 values_[each];  // a column's own, and its partner's
  float2 weights_[each];
};

/// The tokens that one sequence adds, as one block sees them.
template <int Width>
struct NewTokenStage {
  const AttentionProblem& problem;
  const NewTokens& fresh;
  const RowTile& tile;
  int kv_head;
  int first_position;
  KeyRange taken;  // the positions among them that are this block's to write
  half* rows;      // for each token, its key and then its value
  float2* turns;   // [token][pair]

  static constexpr int stride = Width + 8;

  /// A block does what needs no result of the previous kernel.
  __device__ void prepare() const {
    const int pairs = fresh.rotation.pairs;
    const int count = tile.end_token - tile.first_token;
    for (int i = threadIdx.x; i < count * pairs; i += blockDim.x) {
      turns[i] = turn_of(fresh.rotation, first_position + i / pairs, i % pairs);
    }
    if (const int i = threadIdx.x;
        i > 0 && i < count && problem.positions[tile.first_token + i] != first_position + i) {
      report(fresh.gap, problem.positions[tile.first_token + i], first_position + i);
    }
    for (const Heads* heads : {&problem.query, &fresh.key, &fresh.value}) {
      const int column = threadIdx.x * 32;
      if (heads->norm_weight != nullptr && column < problem.keys.width) ptx::prefetch(heads->norm_weight + column);
    }
  }

  /// Fills `queries` and `rows`, and writes the cache. The first warps take queries and the last ones keys and values.
  __device__ __forceinline__ void run(half* queries, const Row* described) const {
    const int warps = blockDim.x / warp_size;
    const int width = problem.keys.width;
    const int stored_heads = 2 * (taken.end - taken.begin);
    int task = warps - 1 - threadIdx.x / warp_size;
    for (int row = threadIdx.x / warp_size; row < tile.rows || task < stored_heads; row += warps, task += warps) {
      const int token = taken.begin - first_position + task / 2;
      const bool is_key = task % 2 == 0;
      const Heads& source = is_key ? fresh.key : fresh.value;
      const Pool& pool = is_key ? problem.keys : problem.values;
      Rotation rotation = fresh.rotation;
      rotation.pairs = is_key ? rotation.pairs : 0;

      LoadedHead<Width> query;
      LoadedHead<Width> stored;
      int slot = 0;
      if (row < tile.rows) query.load(problem.query, described[row].index, width, fresh.rotation);
      if (task < stored_heads) {
        stored.load(source, int64_t{tile.first_token + token} * pool.heads + kv_head, pool.width, rotation);
        slot = fresh.slots.data[tile.first_token + token];
      }
      if (row < tile.rows) {
        query.stage(queries + row * stride, problem.query, width, fresh.rotation, turns_at(described[row].position),
                    [&](int, float value) { return value * problem.scale; });
      }
      if (task < stored_heads) {
        char* place = checked_row(pool, fresh.slots, slot, kv_head);
        const auto write = [&](int column, float value) {
          return place != nullptr ? write_value(pool.dtype, place, column, value) : 0;
        };
        stored.stage(rows + (2 * token + task % 2) * stride, source, pool.width, rotation,
                     turns + token * rotation.pairs, write);
      }
    }
  }

  __device__ const float2* turns_at(int position) const {
    return turns + min(max(position - first_position, 0), tile.end_token - tile.first_token - 1) * fresh.rotation.pairs;
  }

  /// The staged key (`part` 0) or value (1) at a position, or else `cached`.
  __device__ __forceinline__ const half* row_or(int position, int part, const half* cached) const {
    return taken.holds(position) ? rows + (2 * (position - first_position) + part) * stride : cached;
  }
};

}  // namespace treadle::cuda
