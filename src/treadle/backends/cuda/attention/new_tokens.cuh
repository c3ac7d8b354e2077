// The decode kernel's own norms, RoPE and cache write. A warp takes a head at a time, and has its addresses and factors
// ready before the previous kernel ends.
#pragma once

#include "treadle/backends/cuda/attention/rows.cuh"
#include "treadle/backends/cuda/cache/pool.cuh"
#include "treadle/backends/cuda/position/rotation.cuh"

namespace treadle::cuda {

/// Where one head comes from and goes to.
struct HeadRoute {
  Heads heads;
  int index;
  int width;
  int position;
  bool turned;
  float scale;
  half* staged;  // gets zeros past the width
  bool cached;   // whether it is a key or a value, which is staged in the cache's format
  char* stored;  // null for none
};

template <int Width, DType dtype>
class HeadTask {
 public:
  __device__ __forceinline__ void prepare(const HeadRoute& route, Rotation rotation) {
    const int lane = threadIdx.x % warp_size;
    const float* weight = route.heads.norm_weight;
    x_ = route.heads.data + route.index * route.width + lane;
    staged_ = route.staged;
    cached_ = route.cached;
    stored_ = route.stored;
    left_ = route.width - lane;
    inverse_width_ = weight != nullptr ? __fdividef(1, static_cast<float>(route.width)) : 0;
    epsilon_ = route.heads.epsilon;
    rotation.pairs = route.turned ? rotation.pairs : 0;
#pragma unroll
    for (int i = 0; i < each; ++i) turns_[i] = Turn::of(rotation, route.position, i * warp_size + lane);
#pragma unroll
    for (int i = 0; i < each; ++i) {
      const bool weighs = weight != nullptr && i * warp_size < left_;
      turns_[i].own *= route.scale * (weighs ? weight[i * warp_size + lane] : 1);
      turns_[i].other *= route.scale * (weighs ? weight[i * warp_size + lane + turns_[i].partner] : 1);
    }
  }

  __device__ __forceinline__ void load() {
#pragma unroll
    for (int i = 0; i < each; ++i) loaded_[i] = i * warp_size < left_ ? turns_[i].load(x_ + i * warp_size) : float2{};
  }

  __device__ __forceinline__ void finish() const {
    float factor = 1;
    if (inverse_width_ != 0) {
      float squares = 0;
#pragma unroll
      for (int i = 0; i < each; ++i) squares += loaded_[i].x * loaded_[i].x;
      factor = rsqrtf(warp_sum(squares) * inverse_width_ + epsilon_);
    }
    const int lane = threadIdx.x % warp_size;
    float values[each];
#pragma unroll
    for (int i = 0; i < each; ++i) values[i] = turns_[i].apply(loaded_[i]) * factor;
    if (dtype != DType::f16 && cached_) return store_codes(values);
#pragma unroll
    for (int i = 0; i < each; ++i) {
      const half value = __float2half_rn(values[i]);
      staged_[i * warp_size + lane] = value;
      if (stored_ != nullptr && i * warp_size < left_) reinterpret_cast<half*>(stored_)[i * warp_size + lane] = value;
    }
  }

 private:
  static constexpr int each = Width / warp_size;

  __device__ __forceinline__ void store_codes(const float (&values)[each]) const {
    if constexpr (dtype != DType::f16) {
      write_values<dtype>(reinterpret_cast<char*>(staged_), 0, Width, values);
      __syncwarp();
      if (stored_ != nullptr) {
        for (int word = threadIdx.x % warp_size; word < ByteCodes<dtype>::bytes_of(Width) / 4; word += warp_size) {
          reinterpret_cast<uint32_t*>(stored_)[word] = reinterpret_cast<const uint32_t*>(staged_)[word];
        }
      }
      __syncwarp();
    }
  }

  const float* x_;  // this and the next from this lane's first column on
  int left_;
  half* staged_;
  bool cached_;
  char* stored_;
  float inverse_width_;  // 0 without a norm
  float epsilon_;
  Turn turns_[each];
  float2 loaded_[each];
};

/// The tokens that one sequence adds, as one block sees them.
template <int Width, DType dtype>
struct NewTokenStage {
  static constexpr int stride = Width + 8;

  const AttentionProblem& problem;
  const NewTokens& fresh;
  const RowTile& tile;
  int kv_head;
  int first_position;
  KeyRange taken;  // the positions among them that are this block's to write
  KeyRange kept;   // the same, or none where `rows` has no room for them all
  half* queries;
  half* rows;     // for each kept token, its key and then its value
  half* scratch;  // this warp's, for one that is not kept

  /// Waits for the previous kernel, fills `queries` and `rows`, and writes the cache. Lane r holds row r in
  /// `described`.
  template <int Warps>
  __device__ __forceinline__ void run(const Row& described) const {
    const int tasks = tile.rows + 2 * max(taken.end - taken.begin, 0);
    int task = warp_index();
    do {  // two at a time, so that the usual step waits for memory once
      HeadTask<Width, dtype> first;
      HeadTask<Width, dtype> second;
      if (task < tasks) first.prepare(route(task, described), fresh.rotation);
      if (task + Warps < tasks) second.prepare(route(task + Warps, described), fresh.rotation);
      ptx::wait_for_previous_kernel();
      if (task < tasks) first.load();
      if (task + Warps < tasks) second.load();
      if (task < tasks) first.finish();
      if (task + Warps < tasks) second.finish();
      task += 2 * Warps;
    } while (task < tasks);
  }

  /// The queries come first, then each token's key and value.
  __device__ __forceinline__ HeadRoute route(int task, const Row& described) const {
    const int index = __shfl_sync(all_lanes, described.index, task);
    const int own_position = __shfl_sync(all_lanes, described.position, task);
    if (task < tile.rows) {
      return {problem.query, index, problem.keys.width, own_position, true, problem.scale, queries + task * stride};
    }
    const int part = (task - tile.rows) & 1;
    const int position = taken.begin + ((task - tile.rows) >> 1);
    const int token = tile.first_token + position - first_position;
    const int slot = fresh.slots.data[token];
    if (problem.positions[token] != position) report(fresh.gap, problem.positions[token], position);
    const Pool& pool = part == 0 ? problem.keys : problem.values;
    return {.heads = part == 0 ? fresh.key : fresh.value,
            .index = token * pool.heads + kv_head,
            .width = pool.width,
            .position = position,
            .turned = part == 0,
            .scale = 1,
            .staged = row_or(position, part, scratch),
            .cached = true,
            .stored = checked_row(pool, fresh.slots, slot, kv_head)};
  }

  /// The key (`part` 0) or value (1) at a position if it is kept, or else `other`.
  template <class T>
  __device__ __forceinline__ T* row_or(int position, int part, T* other) const {
    return kept.holds(position) ? reinterpret_cast<T*>(rows + (2 * (position - kept.begin) + part) * stride) : other;
  }
};

}  // namespace treadle::cuda
