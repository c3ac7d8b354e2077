#include "treadle/backends/cuda/inference/filters.cuh"
#include "treadle/ops/inference/sample.h"

namespace treadle::cuda {
namespace {

struct Sampling {
  /// Finds the group in which the running sum passes the draw, and then the token.
  __device__ int32_t draw(int64_t index, const Kept& kept) const {
    const RankedRow row = filters.rows[index];
    Amount* sums = group_sums + index * row.groups;
    Amount total = 0;
    row.for_each_group(kept.floor, [&](int group, const Rank(&ranks)[lane_share]) {
      Amount sum = 0;
#pragma unroll
      for (const Rank rank : ranks) sum += kept.amount(rank);
      total += sum;
      sum = warp_sum(sum);
      if (threadIdx.x % warp_size == 0) sums[group] = sum;
    });
    __syncthreads();
    const auto target = static_cast<Amount>(draws[index] * static_cast<double>(block_reduce(total, Add())));
    const Found group =
        find_passing(row.groups, target, [&](int i) { return row.highs[i] >= kept.floor ? sums[i] : 0; });
    if (group.index < 0) return index_of(kept.best);  // for a draw of 1 or more
    const int first = group.index * group_size;
    const Found token = find_passing(group_size, target - group.before, [&](int i) {
      return first + i < row.size ? kept.amount(rank_of(row.logits[first + i], first + i)) : 0;
    });
    return first + token.index;
  }

  __device__ void operator()(int64_t index) const {
    const Kept kept = filters.apply(index);
    const int32_t token = kept.floor == kept.best ? index_of(kept.best) : draw(index, kept);
    if (threadIdx.x == 0) tokens[index] = kept.best == non_finite_rank ? non_finite_row : token;
  }

  Filters filters;
  Amount* group_sums;
  Line<const float> draws;
  int32_t* tokens;
};

}  // namespace

bool sample_kernel(const Node& node, Kernel& kernel) {
  if (!Filters::accepts(node)) return false;
  const Tensor highs = kernel.add_workspace(RankedRows::workspace_bytes(node.inputs[0]));
  const Tensor sums = kernel.add_workspace(highs.bytes());
  kernel.add_launch([=](const Stream& stream) {
    const Filters filters(node, highs, stream);
    filters.launch_rows(
        stream, Sampling{filters, data<Amount>(sums), control<float>(node.inputs[5]), data<int32_t>(node.outputs[0])});
  });
  return true;
}

}  // namespace treadle::cuda
