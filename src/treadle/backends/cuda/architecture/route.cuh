// One token's routing, by a whole warp.
#pragma once

#include "treadle/backends/cuda/architecture/route.h"
#include "treadle/backends/cuda/launch.cuh"
#include "treadle/backends/cuda/rank.cuh"
#include "treadle/backends/cuda/warp.cuh"

namespace treadle::cuda {

/// Lane j holds a token's choice j.
struct LaneRoute {
  int expert = 0;
  float weight = 0;
};

/// A lane holds the experts lane, lane + 32, and so on. It reads past L1, as a kernel must before its wait.
template <int held>
class WarpRouter {
 public:
  __device__ __forceinline__ WarpRouter(const RouteSource& source, int token) : source_(source) {
    const int first = token * source.count;
    if (source.in_parts) {
      static_assert(logit_parts == 4);
#pragma unroll
      for (int i = 0; i < held; ++i) {
        const float4 parts = __ldcg(reinterpret_cast<const float4*>(source.logits) + first + nearest_expert(i));
        values_[i] = (parts.x + parts.y) + (parts.z + parts.w);
      }
    } else {
#pragma unroll
      for (int i = 0; i < held; ++i) values_[i] = __ldcg(source.logits + first + nearest_expert(i));
    }
    float biases[held] = {};
    if (source.choice_bias != nullptr) {
#pragma unroll
      for (int i = 0; i < held; ++i) biases[i] = __ldcg(source.choice_bias + nearest_expert(i));
    }
    // Scores rise with their logits, so that most routers can choose before they score.
    const bool grouped = source.routing.chosen_groups < source.routing.groups;
    scored_ = grouped || source.choice_bias != nullptr;
    if (scored_) score();
#pragma unroll
    for (int i = 0; i < held; ++i) keys_[i] = ordered(values_[i] + biases[i]) & (expert_at(i) < source.count ? ~0U : 0);
    if (grouped) keep_best_groups();
  }

  /// The best expert that is left.
  __device__ __forceinline__ int take() { return take_best(keys_).expert; }

  __device__ __forceinline__ LaneRoute take_all() {
    const int lane = threadIdx.x % warp_size;
    LaneRoute route;
#pragma unroll 1
    for (int choice = 0; choice < source_.chosen; ++choice) {
      const int expert = take();
      if (lane == choice) route.expert = expert;
    }
    if (!scored_) score();
#pragma unroll
    for (int i = 0; i < held; ++i) {
      const float value = __shfl_sync(all_lanes, values_[i], route.expert % warp_size);
      if (lane < source_.chosen && route.expert / warp_size == i) route.weight = value;
    }
    if (source_.routing.normalize) route.weight /= warp_sum(route.weight) + source_.routing.epsilon;
    route.weight *= source_.routing.scale;
    return route;
  }

 private:
  struct Best {
    uint32_t key;
    int expert;
  };

  __device__ __forceinline__ static int expert_at(int index) { return index * warp_size + threadIdx.x % warp_size; }

  __device__ __forceinline__ int nearest_expert(int index) const { return min(expert_at(index), source_.count - 1); }
  __device__ __forceinline__ static bool is_member(int index, int first, int size) {
    return static_cast<unsigned>(expert_at(index) - first) < static_cast<unsigned>(size);
  }

  __device__ __forceinline__ void score() {
    if (source_.routing.scoring == Scoring::sigmoid) {
#pragma unroll
      for (float& value : values_) value = __fdividef(1, 1 + __expf(-value));
      return;
    }
    float largest = values_[0];
#pragma unroll
    for (const float value : values_) largest = fmaxf(largest, value);
    largest = warp_max(largest);
    float total = 0;
#pragma unroll
    for (int i = 0; i < held; ++i) {
      values_[i] = expert_at(i) < source_.count ? __expf(values_[i] - largest) : 0;
      total += values_[i];
    }
    const float inverse = __fdividef(1, warp_sum(total));
#pragma unroll
    for (float& value : values_) value *= inverse;
  }

  /// The first of the best, whose key becomes 0.
  __device__ __forceinline__ static Best take_best(uint32_t (&keys)[held]) {
    uint32_t key = 0;
#pragma unroll
    for (const uint32_t own : keys) key = max(key, own);
    key = __reduce_max_sync(all_lanes, key);
    int expert = most_routed_experts;
#pragma unroll
    for (int i = held - 1; i >= 0; --i) expert = keys[i] == key ? expert_at(i) : expert;
    expert = __reduce_min_sync(all_lanes, expert);
#pragma unroll
    for (int i = 0; i < held; ++i) keys[i] = expert_at(i) == expert ? 0 : keys[i];
    return {key, expert};
  }

  /// Lane g ranks group g.
  __device__ __forceinline__ void keep_best_groups() {
    const int lane = threadIdx.x % warp_size;
    const auto groups = static_cast<int>(source_.routing.groups);
    const int size = source_.count / groups;
    uint32_t own = 0;
#pragma unroll 1
    for (int group = 0; group < groups; ++group) {
      uint32_t members[held];
#pragma unroll
      for (int i = 0; i < held; ++i) members[i] = is_member(i, group * size, size) ? keys_[i] : 0;
      float total = 0;
#pragma unroll 1
      for (int term = 0; term < source_.routing.group_terms; ++term)
        total += float_of(Rank{take_best(members).key} << 32);
      if (lane == group) own = ordered(total);
    }
#pragma unroll 1
    for (int group = 0; group < groups; ++group) {
      const uint32_t key = __shfl_sync(all_lanes, own, group);
      const int rank = __popc(__ballot_sync(all_lanes, own > key || (own == key && lane < group)));
      if (rank < source_.routing.chosen_groups) continue;
#pragma unroll
      for (int i = 0; i < held; ++i) keys_[i] = is_member(i, group * size, size) ? 0 : keys_[i];
    }
  }

  const RouteSource& source_;
  float values_[held];   // logits, and then scores
  uint32_t keys_[held];  // 0 for an expert that cannot be chosen
  bool scored_;
};

/// `use(router)`, with the smallest router that holds the experts.
template <class Use>
__device__ __forceinline__ auto with_router(const RouteSource& source, int token, const Use& use) {
  if (source.count <= 4 * warp_size) return use(WarpRouter<4>(source, token));
  return use(WarpRouter<most_routed_experts / warp_size>(source, token));
}

/// Element `index` of the given experts.
__device__ __forceinline__ int given_expert(const RouteSource& source, int index) {
  const int expert = __ldcg(source.experts + index);
  if (expert >= 0 && expert < source.count) return expert;
  report(source.outside, expert, source.count);
  return 0;
}

/// One choice of one token. It is sooner known than all of them with their weights.
__device__ __forceinline__ int find_expert(const RouteSource& source, int token, int choice) {
  if (source.logits == nullptr) return given_expert(source, token * source.chosen + choice);
  return with_router(source, token, [&](auto router) {
    int expert = 0;
#pragma unroll 1
    for (int taken = 0; taken <= choice; ++taken) expert = router.take();
    return expert;
  });
}

__device__ __forceinline__ LaneRoute find_routes(const RouteSource& source, int token) {
  if (source.logits != nullptr) return with_router(source, token, [](auto router) { return router.take_all(); });
  const int index = token * source.chosen + min(static_cast<int>(threadIdx.x % warp_size), source.chosen - 1);
  return {given_expert(source, index), __ldcg(source.weights + index)};
}

}  // namespace treadle::cuda
