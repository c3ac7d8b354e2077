// A block whose warps each have their own rows, and walk the keys together. Keys and values have one buffer each, which
// is refilled while the other is multiplied.
#pragma once

#include "treadle/backends/cuda/attention/exact_attention.cuh"
#include "treadle/backends/cuda/attention/running_softmax.cuh"

namespace treadle::cuda {

template <int KeyWidth, int ValueWidth, int Stack>
class PromptBlock {
 public:
  static constexpr int warp_rows = Stack * mma_side;
  static constexpr int block_rows = PromptPlan::warps * warp_rows;
  using Softmax = RunningSoftmax<KeyWidth, ValueWidth, Stack, PromptPlan::keys>;

  /// `column` names a KV head and a slice of the values.
  __device__ __forceinline__ PromptBlock(const AttentionProblem& problem, const RowTile& tile, unsigned column)
      : problem_(problem), sequence_(tile.sequence), warp_(warp_index()), has_few_rows_(tile.rows <= warp_rows) {
    const unsigned slices = slices_of(problem.value_width, ValueWidth);
    kv_head_ = column / slices;
    begin_ = column % slices * ValueWidth;
    end_ = min(begin_ + ValueWidth, problem.value_width);
    count_ = min(tile.rows - warp_ * warp_rows, warp_rows);
    if (threadIdx.x < block_rows) rows()[threadIdx.x] = describe_row(problem, tile, kv_head_, threadIdx.x);
    __syncthreads();

    const int lane = threadIdx.x % warp_size;
    clear_ = sight_of(own_rows()[lane % warp_rows]).all;
    for (int row = lane; row < block_rows; row += warp_size) {
      const KeyRange some = sight_of(rows()[row]).some;
      seen_ = {min(seen_.begin, some.begin), max(seen_.end, some.end)};
    }
  }

  /// By any of its rows.
  __device__ __forceinline__ const KeyRange& seen() const { return seen_; }
  __device__ __forceinline__ CachedHead cached(const KeyRange& keys) const {
    return {problem_, sequence_, kv_head_, keys};
  }

  /// Starts to copy the keys from `first`, for `walk`.
  __device__ __forceinline__ KeyTile start(const CachedHead& cache, int first) const {
    const KeyTile tile = cache.tile_at(first + warp_ * mma_side);
    cache.copy<KeyWidth>(own_keys(), problem_.keys, tile, 0, problem_.keys.width);
    return tile;
  }

  /// Before the first `walk`. Warps that take part in it need all their rows.
  __device__ __forceinline__ void load_queries(int count) const {
    stage_queries<KeyWidth>(queries(), problem_, rows(), count);
  }

  /// Adds the keys from `current` on to `softmax`. With `Sparse`, warps without rows only copy.
  template <bool Sparse>
  __device__ __forceinline__ void walk(Softmax& softmax, const CachedHead& cache, KeyTile current) const {
    half* own_values = values() + warp_ * mma_side * (ValueWidth + 8);
    const bool works = !Sparse || count_ > 0;
    KeyTile ahead = Sparse ? cache.tile_at(current.first + PromptPlan::keys) : current;
    for (int first = current.first - warp_ * mma_side; first < cache.stored.end; first += PromptPlan::keys) {
      if (Sparse && has_few_rows_) {
        cache.prefetch(ahead);
        ahead = cache.tile_at(ahead.first + PromptPlan::keys);
      }
      receive_tile<KeyWidth, 0>(own_keys(), problem_.keys, 0, problem_.keys.width);
      __syncthreads();
      cache.copy<ValueWidth>(own_values, problem_.values, current, begin_, end_);
      current = cache.tile_at(current.first + PromptPlan::keys);
      if (works) softmax.score(own_queries() + lanes_row() * (KeyWidth + 8), keys() + lanes_key() * (KeyWidth + 8));
      receive_tile<ValueWidth, 0>(own_values, problem_.values, begin_, end_);
      __syncthreads();
      if (first + PromptPlan::keys < cache.stored.end) {
        cache.copy<KeyWidth>(own_keys(), problem_.keys, current, 0, problem_.keys.width);
      }
      if (!works) continue;
      softmax.adjust(problem_, own_rows(), clear_, first);
      softmax.mix(values() + lanes_row() * (ValueWidth + 8));
    }
  }

  /// A warp writes its rows' results, from a RunningSoftmax or its like.
  template <class Sums>
  __device__ __forceinline__ void finish(const Sums& sums) const {
    if (write_results(sums)) return;
    __syncwarp();
    for (int row = 0; row < count_; ++row) {
      attend_exactly(problem_, sequence_, own_rows()[row], own_queries() + row * (KeyWidth + 8), 1, begin_, end_);
    }
  }

 private:
  // Shared memory, in order.
  __device__ static Row* rows() { return ptx::dynamic_shared<Row>(); }
  __device__ static half* queries() { return reinterpret_cast<half*>(rows() + block_rows); }
  __device__ static half* keys() { return queries() + block_rows * (KeyWidth + 8); }
  __device__ static half* values() { return keys() + PromptPlan::keys * (KeyWidth + 8); }

  __device__ const Row* own_rows() const { return rows() + warp_ * warp_rows; }
  __device__ const half* own_queries() const { return queries() + warp_ * warp_rows * (KeyWidth + 8); }
  __device__ half* own_keys() const { return keys() + warp_ * mma_side * (KeyWidth + 8); }

  /// Returns whether all are finite.
  template <class Sums>
  __device__ __forceinline__ bool write_results(const Sums& sums) const {
    float zero_if_finite = 0;
#pragma unroll
    for (int r = 0; r < Softmax::lane_rows; ++r) {
      const int row = 8 * r + threadIdx.x % warp_size / 4;
      const float factor = normalizer(problem_, own_rows()[row], sums.top(r), sums.total(r));
      float* result =
          problem_.result + int64_t{own_rows()[row].index} * problem_.value_width + begin_ + threadIdx.x % 4 * 2;
#pragma unroll
      for (int column = 0; column < ValueWidth; column += 8) {
        const float2 mixed = sums.mixed(r, column);
        zero_if_finite += (mixed.x + mixed.y) * 0;
        if (row < count_ && begin_ + column < end_) {
          *reinterpret_cast<float2*>(result + column) = {mixed.x * factor, mixed.y * factor};
        }
      }
    }
    return __all_sync(all_lanes, zero_if_finite == 0) != 0;
  }

  const AttentionProblem& problem_;
  int sequence_;
  int warp_;
  bool has_few_rows_;  // so that it is bound by memory
  int kv_head_;
  int begin_, end_;  // columns of the values
  int count_;        // of this warp's rows; 0 or less for none
  KeyRange clear_;   // what all of them see
  KeyRange seen_ = {INT_MAX, 0};
};

}  // namespace treadle::cuda
