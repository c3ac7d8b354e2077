#include <cfloat>
#include "treadle/backends/cuda/inference/ranked_row.cuh"
#include "treadle/ops/inference/sample.h"

namespace treadle::cuda {
namespace {

// The whole device ranks the groups, which is all that a greedy choice needs. Then one block for each row raises a
// floor with each filter, and draws from what is left. Nothing is sorted.

/// The lowest rank that `logit` can have.
__device__ Rank floor_at(float logit) { return Rank{ordered(logit)} << 32; }

struct Scale {
  __device__ float weight(Rank rank) const { return exp2f((float_of(rank) - high) * factor); }
  /// The best token has 2^40, so eight million tokens still add up within 64 bits.
  __device__ Amount amount(Rank rank, float least_weight = 0) const {
    const float value = weight(rank);
    return value >= least_weight ? static_cast<Amount>(value * 0x1p40f) : 0;
  }

  float high;
  float factor;
};

struct Sampling {
  __device__ Rank floor_of_nucleus(const RankedRow& row, RankRange range, Scale scale, float p, float heat) const {
    Amount total = 0;
    row.for_each_token(range.low, [&](Rank rank) { total += scale.amount(rank); });
    total = block_reduce(total, Add());
    // Tokens this light cannot make up the 1 - p that lies outside the nucleus, even all together.
    const float light = 0.5f * (1 - p) * static_cast<float>(total) * 0x1p-40f / static_cast<float>(row.size);
    range.low = Greatest()(range.low, floor_at(scale.high + heat * logf(light)));
    const auto wanted = static_cast<Amount>(ceil(double{p} * static_cast<double>(total)));
    return find_floor(range, wanted > 0 ? wanted - 1 : 0, [&](Rank low, auto use) {
      row.for_each_token(low, [&](Rank rank) { use(rank, scale.amount(rank)); });
    });
  }

  /// -1 where nothing is kept.
  __device__ int32_t draw(const RankedRow& row, int64_t index, Rank floor, Scale scale) const {
    const auto kept = [&, least = min_p[index]](Rank rank) { return rank >= floor ? scale.amount(rank, least) : 0; };
    Amount* sums = group_sums + index * row.groups;
    Amount total = 0;
    row.for_each_group(floor, [&](int group, const Rank(&ranks)[lane_share]) {
      Amount sum = 0;
#pragma unroll
      for (const Rank rank : ranks) sum += kept(rank);
      total += sum;
      sum = warp_sum(sum);
      if (threadIdx.x % warp_size == 0) sums[group] = sum;
    });
    __syncthreads();
    const auto target = static_cast<Amount>(draws[index] * static_cast<double>(block_reduce(total, Add())));
    const Found group = find_passing(row.groups, target, [&](int i) { return row.highs[i] >= floor ? sums[i] : 0; });
    if (group.index < 0) return -1;
    const int first = group.index * group_size;
    return first + find_passing(group_size, target - group.before, [&](int i) {
                     return first + i < row.size ? kept(rank_of(row.logits[first + i], first + i)) : 0;
                   }).index;
  }

  __device__ int32_t choose(int64_t index) const {
    const float heat = temperature[index];
    const RankedRow row = rows[index];
    const Rank best = row.best();
    if (best == non_finite_rank) return non_finite_row;
    if (!(heat > 0)) return index_of(best);

    const Scale scale = {.high = float_of(best), .factor = fminf(1.442695041f / heat, FLT_MAX)};
    Rank floor = floor_at(scale.high - 28 * heat);  // anything lighter has an amount of 0
    if (const int k = top_k[index]; k > 0 && k < row.size) floor = row.floor_of_top(k, {floor, best}) >> 32 << 32;
    if (const float p = top_p[index]; p < 1) floor = floor_of_nucleus(row, {floor, best}, scale, fmaxf(p, 0), heat);
    const int32_t drawn = draw(row, index, floor, scale);
    return drawn >= 0 ? drawn : index_of(best);
  }

  __device__ void operator()(int64_t index) const {
    const int32_t token = choose(index);
    if (threadIdx.x == 0) tokens[index] = token;
  }

  RankedRows rows;
  Amount* group_sums;
  Line<const float> temperature;
  Line<const int32_t> top_k;
  Line<const float> top_p;
  Line<const float> min_p;
  Line<const float> draws;
  int32_t* tokens;
};

template <class T>
Line<const T> control(const Tensor& tensor) {
  return {data<T>(tensor), tensor.strides()[0]};
}

}  // namespace

bool sample_kernel(const Node& node, Kernel& kernel) {
  const Tensor& logits = node.inputs[0];
  if (!is_plain(node) || logits.strides()[1] != 1 || logits.size(1) > 1 << 23) return false;
  const Tensor highs = kernel.add_workspace(RankedRows::workspace_bytes(logits));
  const Tensor sums = kernel.add_workspace(highs.bytes());
  kernel.add_launch([in = node.inputs, tokens = node.outputs[0], highs, sums](const Stream& stream) {
    const RankedRows rows(in[0], highs);
    launch_values(stream, rows.count * rows.first.groups * warp_size, RankGroups{rows});
    launch_lines(stream, rows.count, rows.first.size / 2,
                 Sampling{rows, data<Amount>(sums), control<float>(in[1]), control<int32_t>(in[2]),
                          control<float>(in[3]), control<float>(in[4]), control<float>(in[5]), data<int32_t>(tokens)});
  });
  return true;
}

}  // namespace treadle::cuda
