// The forward loop. A warpgroup scores the next tile and mixes the last one's values while it finds the softmax.
#pragma once

#include "treadle/backends/cuda/flash/products.cuh"

namespace treadle::cuda::flash {

inline constexpr int tile_keys = 128;

template <int Width>
struct KeysAndValues {
  static constexpr int stages = Width == widest_head ? 3 : 4;

  __device__ void initialize() {
    key_gates.initialize();
    value_gates.initialize();
  }

  Tile<tile_keys, Width> keys[stages];
  Tile<tile_keys, Width> values[stages];
  Gates<stages, false> key_gates;
  Gates<stages, false> value_gates;
};

/// In units of log 2.
struct Scoring {
  float scale;  // positive
  float cap;    // 0 for none
};

/// A thread's share of two rows. The weights are exp2(score - top).
template <class T, int Width>
class RunningAttention {
 public:
  /// `sink` is a score whose value is zero.
  __device__ explicit RunningAttention(float sink = -INFINITY) {
    // The top stays finite, so that a tile of which a row sees nothing adds zeros.
    top_[0] = top_[1] = fmaxf(sink, -1e30f);
    total_[0] = total_[1] = lane() % 4 == 0 ? ptx::exp2(sink - top_[0]) : 0;
    fade_[0] = fade_[1] = 0;
#pragma unroll
    for (int i = 0; i < Width / 2; ++i) sums_[i] = 0;
  }

  /// Meets `tiles` tiles from key `first` on, which have the rings' turns from `turn` on.
  __device__ __forceinline__ void meet(const Fragments<Width>& queries, KeysAndValues<Width>& met, unsigned turn,
                                       int first, int tiles, const Mask& mask, const Scoring& scoring,
                                       const Baton<>& baton) {
    constexpr int stages = KeysAndValues<Width>::stages;
    float scores[tile_keys / 2];
    Fragments<tile_keys> weights;
    const auto start_scores = [&] {
      baton.take();
      ptx::fence_products();
      start_comparing<T>(scores, queries, met.keys[turn % stages]);
      ptx::commit_products();
    };
    const auto start_mixing = [&](unsigned own_turn) {
      start_adding<T>(sums_, weights, met.values[own_turn % stages]);
      ptx::commit_products();
    };
    const auto finish_mixing = [&](unsigned own_turn) {
      ptx::wait_products<0>();
      ptx::pin(sums_);
      met.value_gates.release(own_turn);
    };
    const auto weigh = [&] {
      ptx::pin(scores);
      met.key_gates.release(turn);
      return exponentiate(scores, first, mask, scoring);
    };
    const auto round_weights = [&] {
#pragma unroll
      for (int i = 0; i < tile_keys / 4; ++i) weights.pair(i) = pack<T>(scores[2 * i], scores[2 * i + 1]);
      weights.pin();
      ptx::pin(sums_);
    };

    met.key_gates.await(turn);
    start_scores();
    baton.pass();
    ptx::wait_products<0>();
    weigh();
    round_weights();
    met.value_gates.await(turn);
#pragma unroll 1
    for (int tile = 1; tile < tiles; ++tile) {
      ++turn;
      first += tile_keys;
      met.key_gates.await(turn);
      start_scores();
      start_mixing(turn - 1);
      baton.pass();
      ptx::wait_products<1>();
      const bool raised = weigh();
      met.value_gates.await(turn);
      finish_mixing(turn - 1);
      if (raised) {
#pragma unroll
        for (int i = 0; i < Width / 2; ++i) sums_[i] *= fade_[i / 2 % 2];
      }
      round_weights();
    }
    ptx::fence_products();
    start_mixing(turn);
    finish_mixing(turn);
  }

  __device__ __forceinline__ float top(int row) const { return top_[row]; }
  /// A whole warp calls it.
  __device__ __forceinline__ float total(int row) const { return warp_sum<4>(total_[row]); }
  __device__ __forceinline__ const auto& sums() const { return sums_; }

 private:
  /// Turns products into weights. Returns whether the tops rose, so that the sums have to fade.
  __device__ __forceinline__ bool exponentiate(float (&scores)[tile_keys / 2], int first, const Mask& mask,
                                               const Scoring& scoring) {
    const float factor = scoring.cap > 0 ? scoring.cap : scoring.scale;
    if (scoring.cap > 0) {
      const float inward = __fdividef(2 * 1.442695041f * scoring.scale, scoring.cap);
#pragma unroll
      for (float& score : scores) score = 1 - __fdividef(2, ptx::exp2(score * inward) + 1);  // tanh
    }
    mask.apply(scores, first);

    float highest[4] = {scores[0], scores[1], scores[2], scores[3]};
#pragma unroll
    for (int i = 4; i < tile_keys / 2; ++i) highest[i % 4] = fmaxf(highest[i % 4], scores[i]);
    const float tops[2] = {fmaxf(highest[0], highest[1]) * factor, fmaxf(highest[2], highest[3]) * factor};
    // 16 bits hold weights far above 1, so a top may lag behind the scores, and the sums seldom fade.
    constexpr float most_lag = 8;
    const bool raised = __any_sync(all_lanes, fmaxf(tops[0] - top_[0], tops[1] - top_[1]) > most_lag) != 0;
    if (raised) {
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        const float top = fmaxf(top_[row], warp_max<4>(tops[row]));
        fade_[row] = ptx::exp2(top_[row] - top);
        top_[row] = top;
        total_[row] *= fade_[row];
      }
    }
#pragma unroll
    for (int i = 0; i < tile_keys / 2; ++i) {
      scores[i] = ptx::exp2(fmaf(scores[i], factor, -top_[i / 2 % 2]));
      total_[i / 2 % 2] += scores[i];
    }
    return raised;
  }

  float sums_[Width / 2];
  float top_[2];
  float total_[2];  // of this thread's keys
  float fade_[2];
};

}  // namespace treadle::cuda::flash
