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
  /// `load(values)` fills an array of zeros with the lane's logits. Past the last expert, it repeats that one's.
  template <class Load>
  __device__ __forceinline__ WarpRouter(const RouteSource& source, const Load& load) : source_(source) {
    load(values_);
    // Scores rise with their logits, so that most routers can choose before they score.
    const bool grouped = source.routing.chosen_groups < source.routing.groups;
    scored_ = grouped || source.choice_bias != nullptr;
    if (scored_) [[unlikely]]
      score();
#pragma unroll
    for (int i = 0; i < held; ++i) {
      const bool exists = expert_at(i) < source.count;
      const float bias = exists && source.choice_bias != nullptr ? __ldcg(source.choice_bias + expert_at(i)) : 0;
      keys_[i] = exists ? ordered(values_[i] + bias) : 0;
    }
    if (grouped) [[unlikely]]
      keep_best_groups();
  }

  /// The best expert that is left.
  __device__ __forceinline__ int take() {
    uint32_t key = 0;
#pragma unroll
    for (const uint32_t own : keys_) key = max(key, own);
    key = __reduce_max_sync(all_lanes, key);
    int expert = most_routed_experts;
#pragma unroll
    for (int i = held - 1; i >= 0; --i) expert = keys_[i] == key ? expert_at(i) : expert;
    expert = __reduce_min_sync(all_lanes, expert);
#pragma unroll
    for (int i = 0; i < held; ++i) keys_[i] = expert_at(i) == expert ? 0 : keys_[i];
    return expert;
  }

  /// Lane j gets the expert of choice j.
  __device__ __forceinline__ int take_experts() {
    int own = 0;
#pragma unroll 1
    for (int choice = 0; choice < source_.chosen; ++choice) {
      const int expert = take();
      if (static_cast<int>(threadIdx.x % warp_size) == choice) own = expert;
    }
    return own;
  }

  /// Follows that.
  __device__ __forceinline__ LaneRoute weigh(int expert) {
    const int lane = threadIdx.x % warp_size;
    LaneRoute route = {.expert = expert};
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

  __device__ __forceinline__ static float value_of(uint32_t key) { return float_of(Rank{key} << 32); }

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

  /// The first of the best among the experts from `begin` up to `end`, but for one.
  __device__ __forceinline__ Best best_in(int begin, int end, int except) const {
    Best own = {0, 0};
#pragma unroll
    for (int i = 0; i < held; ++i) {
      const int expert = expert_at(i);
      if (keys_[i] > own.key && expert >= begin && expert < end && expert != except) own = {keys_[i], expert};
    }
    const uint32_t key = __reduce_max_sync(all_lanes, own.key);
    const uint32_t expert = __reduce_min_sync(all_lanes, own.key == key ? static_cast<uint32_t>(own.expert) : ~0U);
    return {key, static_cast<int>(expert)};
  }

  /// Lane g ranks group g.
  __device__ __forceinline__ void keep_best_groups() {
    const int lane = threadIdx.x % warp_size;
    const auto groups = static_cast<int>(source_.routing.groups);
    const int size = source_.count / groups;
    uint32_t own = 0;
#pragma unroll 1
    for (int group = 0; group < groups; ++group) {
      const Best first = best_in(group * size, (group + 1) * size, -1);
      float total = value_of(first.key);
      if (source_.routing.group_terms == 2) {
        total += value_of(best_in(group * size, (group + 1) * size, first.expert).key);
      }
      if (lane == group) own = ordered(total);
    }
    int rank = 0;
#pragma unroll 1
    for (int group = 0; group < groups; ++group) {
      const uint32_t other = __shfl_sync(all_lanes, own, group);
      rank += other > own || (other == own && group < lane) ? 1 : 0;
    }
    const uint32_t kept = __ballot_sync(all_lanes, rank < source_.routing.chosen_groups);
#pragma unroll
    for (int i = 0; i < held; ++i) {
      if ((kept >> expert_at(i) / size % warp_size & 1) == 0) keys_[i] = 0;
    }
  }

  const RouteSource& source_;
  float values_[held] = {};  // logits, and then scores
  uint32_t keys_[held];      // 0 for an expert that cannot be chosen
  bool scored_;
};

/// `use(router)`, with the smallest router that holds the experts.
template <class Use>
__device__ __forceinline__ auto with_router(const RouteSource& source, int token, const Use& use) {
  const auto load = [&]<int held>(float(&values)[held]) {
    const float* logits = source.logits + static_cast<int64_t>(token) * source.parts * source.count;
    const int lane = threadIdx.x % warp_size;
#pragma unroll 4
    for (int part = 0; part < source.parts; ++part, logits += source.count) {
#pragma unroll
      for (int i = 0; i < held; ++i) values[i] += __ldcg(logits + min(i * warp_size + lane, source.count - 1));
    }
  };
  if (source.count <= 4 * warp_size) return use(WarpRouter<4>(source, load));
  return use(WarpRouter<most_routed_experts / warp_size>(source, load));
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
    for (int taken = 0; taken <= choice; ++taken) expert = router.take();
    return expert;
  });
}

__device__ __forceinline__ LaneRoute find_routes(const RouteSource& source, int token) {
  if (source.logits != nullptr)
    return with_router(source, token, [](auto router) { return router.weigh(router.take_experts()); });
  const int index = token * source.chosen + min(static_cast<int>(threadIdx.x % warp_size), source.chosen - 1);
  return {given_expert(source, index), __ldcg(source.weights + index)};
}

}  // namespace treadle::cuda
