// Temperature, top-k, top-p and min-p without sorting. The whole device ranks the groups, which is all that a greedy
// choice needs. Then one block for each row raises a floor with each filter.
#pragma once

#include <cfloat>

#include "treadle/backends/cuda/inference/ranked_row.cuh"

namespace treadle::cuda {

/// What the filters leave of a row.
struct Kept {
  /// The best token has 2^40, so `Filters::most_tokens` of them still add up within 64 bits.
  __device__ Amount amount(Rank rank) const {
    const float weight = exp2f((float_of(rank) - float_of(best)) * factor);
    return rank >= floor && weight >= least_weight ? static_cast<Amount>(weight * 0x1p40f) : 0;
  }

  __device__ Amount total(const RankedRow& row) const {
    Amount sum = 0;
    row.for_each_token(floor, [&](Rank rank) { sum += amount(rank); });
    return block_reduce(sum, Add());
  }

  Rank best;  // or non_finite_rank
  Rank floor;
  float factor;
  float least_weight;
};

template <class T>
Line<const T> control(const Tensor& tensor) {
  return {data<T>(tensor), tensor.strides()[0]};
}

/// Of a node whose inputs begin with logits, temperature, top_k, top_p and min_p.
struct Filters {
  static constexpr int64_t most_tokens = 1 << 23;

  static bool accepts(const Node& node) {
    return is_plain(node) && node.inputs[0].strides()[1] == 1 && node.inputs[0].size(1) <= most_tokens;
  }

  /// Queues the ranking of the groups into `highs`, which has `RankedRows::workspace_bytes`.
  Filters(const Node& node, const Tensor& highs, const Stream& stream)
      : rows(node.inputs[0], highs),
        temperature(control<float>(node.inputs[1])),
        top_k(control<int32_t>(node.inputs[2])),
        top_p(control<float>(node.inputs[3])),
        min_p(control<float>(node.inputs[4])) {
    launch_values(stream, rows.count * rows.first.groups * warp_size, RankGroups{rows});
  }

  /// Calls `work(row)` in a block, which may call `apply`.
  template <class Work>
  void launch_rows(const Stream& stream, const Work& work) const {
    launch_lines(stream, rows.count, rows.first.size / 2, work);
  }

  /// A greedy row keeps its best token alone, and its floor is that token's rank.
  __device__ Kept apply(int64_t index) const {
    const float heat = temperature[index];
    const RankedRow row = rows[index];
    const Rank best = row.best();
    if (best == non_finite_rank || !(heat > 0)) return {.best = best, .floor = best};

    // Anything below this floor has an amount of 0.
    Kept kept = {
        .best = best, .floor = floor_at(float_of(best) - 28 * heat), .factor = fminf(1.442695041f / heat, FLT_MAX)};
    if (const int k = top_k[index]; k > 0 && k < row.size) {
      kept.floor = row.floor_of_top(k, {kept.floor, best}) >> 32 << 32;  // with all that tie with the k-th
    }
    if (const float p = top_p[index]; p < 1) kept.floor = floor_of_nucleus(row, kept, fmaxf(p, 0), heat);
    kept.least_weight = fminf(min_p[index], 1);
    return kept;
  }

  /// The lowest rank that `logit` can have.
  __device__ static Rank floor_at(float logit) { return Rank{ordered(logit)} << 32; }

  __device__ static Rank floor_of_nucleus(const RankedRow& row, const Kept& kept, float p, float heat) {
    const Amount total = kept.total(row);
    // Tokens this light cannot make up the 1 - p that lies outside the nucleus, even all together.
    const float light = 0.5f * (1 - p) * static_cast<float>(total) * 0x1p-40f / static_cast<float>(row.size);
    const Rank floor = Greatest()(kept.floor, floor_at(float_of(kept.best) + heat * logf(light)));
    const auto wanted = static_cast<Amount>(ceil(double{p} * static_cast<double>(total)));
    return find_floor({floor, kept.best}, wanted > 0 ? wanted - 1 : 0, [&](Rank low, auto use) {
      row.for_each_token(low, [&](Rank rank) { use(rank, kept.amount(rank)); });
    });
  }

  RankedRows rows;
  Line<const float> temperature;
  Line<const int32_t> top_k;
  Line<const float> top_p;
  Line<const float> min_p;
};

}  // namespace treadle::cuda
