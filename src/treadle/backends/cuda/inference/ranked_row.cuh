// A row of logits in groups, each with its highest rank, so that a search skips the groups that lie below its floor.
#pragma once

#include "treadle/backends/cuda/rank.cuh"
#include "treadle/backends/cuda/strided.cuh"

namespace treadle::cuda {

inline constexpr int group_size = 256;
inline constexpr int lane_share = group_size / warp_size;
/// A group's or a row's rank where it holds a NaN or an infinity.
inline constexpr Rank non_finite_rank = ~Rank{0};

/// Counts or weights. They are whole numbers, so that their sums do not depend on the order of atomic additions.
using Amount = unsigned long long;

struct Found {
  int index;  // -1 for none
  Amount before;
};

/// The first index below `count` through which the amounts add up to more than `target`.
template <class AmountOf>
__device__ Found find_passing(int count, Amount target, AmountOf amount_of) {
  __shared__ Found found;
  Amount passed = 0;
  for (int start = 0; start < count; start += static_cast<int>(blockDim.x)) {
    const int index = start + static_cast<int>(threadIdx.x);
    const Amount own = index < count ? amount_of(index) : 0;
    const RunningSum<Amount> sums = block_running_sum(own);
    if (passed + sums.total > target) {
      const Amount through = passed + sums.through;
      if (through > target && through - own <= target) found = {index, through - own};
      __syncthreads();
      return found;
    }
    passed += sums.total;
  }
  return {-1, passed};
}

/// Ranks from `low` to `high`, both included.
struct RankRange {
  Rank low;
  Rank high;
};

/// Adds up amounts by rank, from the highest down, and returns a floor that admits just the ranks up to the one at
/// which they pass `target`; `range.low` if they never do. `for_each(low, use)` calls `use(rank, amount)` for at least
/// those from `low` up. Each round narrows the range to one bin of a histogram. The floor is a bin's aligned start.
template <class ForEach>
__device__ Rank find_floor(RankRange range, Amount target, ForEach for_each) {
  constexpr int bin_bits = 10;
  constexpr int bins = 1 << bin_bits;
  __shared__ unsigned low_words[bins];  // shared memory adds 64 bits only by a loop of compare-and-swap
  __shared__ unsigned high_words[bins];
  __shared__ unsigned members[bins];
  while (range.low < range.high) {
    int shift = max(0, 64 - bin_bits - __clzll(static_cast<long long>(range.high - range.low)));
    if ((range.high >> shift) - (range.low >> shift) >= bins) ++shift;
    __syncthreads();
    for (unsigned i = threadIdx.x; i < bins; i += blockDim.x) low_words[i] = high_words[i] = members[i] = 0;
    __syncthreads();
    for_each(range.low, [&](Rank rank, Amount amount) {
      if (rank < range.low || rank > range.high) return;
      const auto bin = static_cast<unsigned>((range.high >> shift) - (rank >> shift));
      const auto low = static_cast<unsigned>(amount);
      const unsigned high = static_cast<unsigned>(amount >> 32) + (atomicAdd(&low_words[bin], low) > ~low ? 1 : 0);
      if (high != 0) atomicAdd(&high_words[bin], high);
      atomicAdd(&members[bin], 1U);
    });
    __syncthreads();
    const Found found =
        find_passing(bins, target, [](int bin) { return Amount{high_words[bin]} << 32 | low_words[bin]; });
    if (found.index < 0) break;
    const Rank start = ((range.high >> shift) - found.index) << shift;
    range = {Greatest()(start, range.low), found.index == 0 ? range.high : start + ((Rank{1} << shift) - 1)};
    target -= found.before;
    if (members[found.index] == 1) break;
  }
  return range.low;
}

struct RankedRow {
  /// A lane's share of a group, as ranks. Past the row's end they are 0.
  __device__ void load(int group, Rank (&ranks)[lane_share]) const {
    const int first = group * group_size + static_cast<int>(threadIdx.x % warp_size);
    float values[lane_share];
#pragma unroll
    for (int i = 0; i < lane_share; ++i) values[i] = first + i * warp_size < size ? logits[first + i * warp_size] : 0;
#pragma unroll
    for (int i = 0; i < lane_share; ++i)
      ranks[i] = first + i * warp_size < size ? rank_of(values[i], first + i * warp_size) : 0;
  }

  /// Has one warp call `use(group, ranks)` for each group that reaches `floor`.
  template <class Use>
  __device__ void for_each_group(Rank floor, Use use) const {
    const auto warps = static_cast<int>(blockDim.x / warp_size);
    for (auto first = static_cast<int>(threadIdx.x / warp_size); first < groups; first += warps * warp_size) {
      const int own = first + static_cast<int>(threadIdx.x % warp_size) * warps;
      for (unsigned alive = __ballot_sync(all_lanes, own < groups && highs[own] >= floor); alive != 0;
           alive &= alive - 1) {
        const int group = first + (__ffs(static_cast<int>(alive)) - 1) * warps;
        Rank ranks[lane_share];
        load(group, ranks);
        use(group, ranks);
      }
    }
  }

  /// Calls `use(rank)` in some thread for each token from `floor` up, which must be above 0.
  template <class Use>
  __device__ void for_each_token(Rank floor, Use use) const {
    for_each_group(floor, [&](int /*group*/, const Rank(&ranks)[lane_share]) {
#pragma unroll
      for (const Rank rank : ranks) {
        if (rank >= floor) use(rank);
      }
    });
  }

  __device__ Rank best() const {
    Rank rank = 0;
    for (int i = static_cast<int>(threadIdx.x); i < groups; i += static_cast<int>(blockDim.x))
      rank = Greatest()(rank, highs[i]);
    return block_reduce(rank, Greatest());
  }

  /// Raises `range.low` to a floor that admits the k highest tokens.
  __device__ Rank floor_of_top(int k, RankRange range) const {
    if (k <= groups) {  // the k-th highest token is at least as high as the k-th highest group
      range.low = find_floor(range, k - 1, [&](Rank /*low*/, auto use) {
        for (int i = static_cast<int>(threadIdx.x); i < groups; i += static_cast<int>(blockDim.x)) use(highs[i], 1);
      });
    }
    return find_floor(range, k - 1, [&](Rank low, auto use) { for_each_token(low, [&](Rank rank) { use(rank, 1); }); });
  }

  const float* logits;
  int size;
  int groups;
  Rank* highs;
};

/// Rows of logits, with a workspace for their groups' ranks.
struct RankedRows {
  static int64_t workspace_bytes(const Tensor& logits) {
    return logits.size(0) * divide_up<int64_t>(logits.size(1), group_size) * static_cast<int64_t>(sizeof(Rank));
  }

  RankedRows(const Tensor& logits, const Tensor& workspace)
      : first{data<float>(logits), static_cast<int>(logits.size(1)),
              static_cast<int>(divide_up<int64_t>(logits.size(1), group_size)), data<Rank>(workspace)},
        step(logits.strides()[0]),
        count(logits.size(0)) {}

  __device__ RankedRow operator[](int64_t row) const {
    return {first.logits + row * step, first.size, first.groups, first.highs + row * first.groups};
  }

  RankedRow first;
  int64_t step;
  int64_t count;
};

/// A warp finds each group's rank.
struct RankGroups {
  __device__ void operator()(int64_t thread) const {
    const auto warp = static_cast<unsigned>(thread / warp_size);
    const auto group = static_cast<int>(warp % rows.first.groups);
    const RankedRow row = rows[warp / rows.first.groups];
    Rank ranks[lane_share];
    row.load(group, ranks);
    Rank high = 0;
#pragma unroll
    for (const Rank rank : ranks)
      high = Greatest()(high, rank == 0 || float_of(rank) * 0 == 0 ? rank : non_finite_rank);
    high = warp_reduce(high, Greatest());
    if (thread % warp_size == 0) row.highs[group] = high;
  }

  RankedRows rows;
};

}  // namespace treadle::cuda
