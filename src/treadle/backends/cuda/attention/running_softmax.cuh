// One warp's attention on tensor cores, over one tile of keys after another.
#pragma once

#include "treadle/backends/cuda/attention/tiles.cuh"

namespace treadle::cuda {

/// The row of a 16 x 16 tile of keys at which this lane points for `score`.
__device__ __forceinline__ int lanes_key() { return threadIdx.x % 8 + threadIdx.x % warp_size / 16 * 8; }
/// The same for queries, and for values in `mix`.
__device__ __forceinline__ int lanes_row() { return threadIdx.x % 16; }

/// `Stack` x 16 rows meet `Keys` keys at a time. A lane holds pieces of 2 * Stack rows: its row r is the warp's row
/// 8 * r + lane / 4, of which it has two neighbouring columns in every eight.
template <int KeyWidth, int ValueWidth, int Stack, int Keys>
class RunningSoftmax {
 public:
  static constexpr int lane_rows = 2 * Stack;

  __device__ RunningSoftmax() {
#pragma unroll
    for (int r = 0; r < lane_rows; ++r) top_[r] = lowest_score;
  }

  /// The arguments are this lane's rows in the first 16 of each.
  __device__ __forceinline__ void score(const half* query, const half* key) {
    key += threadIdx.x / 8 % 2 * 8;
    score_with(query, [&](uint32_t(&keys)[4], int first_key, int column) {
      ptx::load_matrices(keys, key + first_key * (KeyWidth + 8) + column);
    });
  }

  /// load(fragments, key, column) gives 16 columns of 16 keys: b0 and b1 of the first eight keys, then of the others.
  template <class Load>
  __device__ __forceinline__ void score_with(const half* query, const Load& load) {
    query += threadIdx.x % warp_size / 16 * 8;
#pragma unroll
    for (int i = 0; i < Stack * Keys / 2; ++i) scores_[i / (Keys / 2)][i / 4 % (Keys / 8)][i % 4] = 0;
#pragma unroll
    for (int column = 0; column < KeyWidth; column += mma_side) {
      uint32_t queries[Stack][4];
#pragma unroll
      for (int s = 0; s < Stack; ++s) ptx::load_matrices(queries[s], query + s * mma_side * (KeyWidth + 8) + column);
#pragma unroll
      for (int k = 0; k < Keys / mma_side; ++k) {
        uint32_t keys[4];
        load(keys, k * mma_side, column);
#pragma unroll
        for (int s = 0; s < Stack; ++s) {
          ptx::mma_f16(scores_[s][2 * k], queries[s], keys[0], keys[1]);
          ptx::mma_f16(scores_[s][2 * k + 1], queries[s], keys[2], keys[3]);
        }
      }
    }
  }

  /// Applies the soft cap, the slopes and the mask. `rows` are the warp's, and every one of them sees `clear`.
  __device__ __forceinline__ void adjust(const AttentionProblem& problem, const Row* rows, const KeyRange& clear,
                                         int first_key) {
    const int own_key = first_key + threadIdx.x % 4 * 2;
    rows += threadIdx.x % warp_size / 4;
    if (problem.soft_cap > 0) each_score([&](int, int, float& score) { score = capped(score, problem.soft_cap); });
    if (problem.slopes != nullptr) {
      float slopes[lane_rows];
#pragma unroll
      for (int r = 0; r < lane_rows; ++r) slopes[r] = slope_of(problem, rows[8 * r]);
      each_score([&](int r, int key, float& score) {
        score -= slopes[r] * fabsf(static_cast<float>(rows[8 * r].position - own_key) - static_cast<float>(key));
      });
    }
    if (first_key >= clear.begin && first_key + Keys <= clear.end) return;
    unsigned skipped[lane_rows];
    unsigned span[lane_rows];
#pragma unroll
    for (int r = 0; r < lane_rows; ++r) {
      skipped[r] = own_key - rows[8 * r].first_key;
      span[r] = rows[8 * r].last_key - rows[8 * r].first_key;
    }
    each_score([&](int r, int key, float& score) { score = skipped[r] + key <= span[r] ? score : -INFINITY; });
  }

  /// Turns the scores into weights, and adds that much of each value. `value` is this lane's row in the first 16.
  __device__ __forceinline__ void mix(const half* value) {
    value += threadIdx.x % warp_size / 16 * 8;
    mix_with([&](uint32_t(&values)[4], int first_key, int column) {
      ptx::load_matrices_transposed(values, value + first_key * (ValueWidth + 8) + column);
    });
  }

  /// load(fragments, key, column) gives 16 columns of 16 values: b0 and b1 of eight columns, then of the other eight.
  template <class Load>
  __device__ __forceinline__ void mix_with(const Load& load) {
    raise_tops();
    each_score([&](int r, int, float& score) {
      score = ptx::exp2(score - top_[r]);
      total_[r] += score;
    });
#pragma unroll
    for (int k = 0; k < Keys / mma_side; ++k) {
      uint32_t weights[Stack][4];
#pragma unroll
      for (int i = 0; i < 4 * Stack; ++i) {
        const float* pair = scores_[i / 4][2 * k + i / 2 % 2] + i % 2 * 2;
        weights[i / 4][i % 4] = pack_halves(pair[0], pair[1]);
      }
#pragma unroll
      for (int v = 0; v < ValueWidth / mma_side; ++v) {
        uint32_t values[4];
        load(values, k * mma_side, v * mma_side);
#pragma unroll
        for (int s = 0; s < Stack; ++s) {
          ptx::mma_f16(mixed_[s][2 * v], weights[s], values[0], values[1]);
          ptx::mma_f16(mixed_[s][2 * v + 1], weights[s], values[2], values[3]);
        }
      }
    }
  }

  __device__ __forceinline__ float top(int r) const { return top_[r]; }
  /// A whole warp calls it.
  __device__ __forceinline__ float total(int r) const { return warp_sum<4>(total_[r]); }
  /// The weighted sums at `column` + lane % 4 * 2, where `column` is a multiple of 8.
  __device__ __forceinline__ float2 mixed(int r, int column) const {
    return {mixed_[r / 2][column / 8][r % 2 * 2], mixed_[r / 2][column / 8][r % 2 * 2 + 1]};
  }

 private:
  /// Calls visit(r, key, score), with the key counted from this lane's first.
  template <class Visit>
  __device__ __forceinline__ void each_score(const Visit& visit) {
#pragma unroll
    for (int r = 0; r < lane_rows; ++r) {
#pragma unroll
      for (int i = 0; i < Keys / 4; ++i) visit(r, i / 2 * 8 + i % 2, scores_[r / 2][i / 2][r % 2 * 2 + i % 2]);
    }
  }

  /// f16 holds weights far above 1, so a top may lag behind the scores, and the sums are seldom scaled again.
  __device__ __forceinline__ void raise_tops() {
    constexpr float most_lag = 8;
    float highest[lane_rows];
    bool lags = false;
#pragma unroll
    for (int r = 0; r < lane_rows; ++r) highest[r] = top_[r];
    each_score([&](int r, int, float& score) { highest[r] = fmaxf(highest[r], score); });
#pragma unroll
    for (int r = 0; r < lane_rows; ++r) lags = lags || highest[r] - top_[r] > most_lag;
    if (!__any_sync(all_lanes, lags)) return;
#pragma unroll
    for (int r = 0; r < lane_rows; ++r) {
      const float reached = warp_max<4>(highest[r]);
      const float top = reached - top_[r] > most_lag ? reached : top_[r];  // whatever the other rows need
      const float fade = ptx::exp2(top_[r] - top);
      top_[r] = top;
      total_[r] *= fade;
#pragma unroll
      for (int i = 0; i < ValueWidth / 4; ++i) mixed_[r / 2][i / 2][r % 2 * 2 + i % 2] *= fade;
    }
  }

  float scores_[Stack][Keys / 8][4];
  float mixed_[Stack][ValueWidth / 8][4] = {};
  float top_[lane_rows];
  float total_[lane_rows] = {};  // of this lane's keys
};

}  // namespace treadle::cuda
