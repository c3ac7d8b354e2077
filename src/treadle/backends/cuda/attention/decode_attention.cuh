// Attention for sequences with few rows: bound by memory when they are long, and by latency when they are short.
//
// Each warp streams its own tiles of 16 keys. Its first does not depend on the previous kernel, so it arrives while
// that still runs. The grid is fixed, since lengths are data.
#pragma once

#include <type_traits>

#include "treadle/backends/cuda/attention/exact_attention.cuh"
#include "treadle/backends/cuda/attention/partials.cuh"
#include "treadle/backends/cuda/attention/shares.cuh"
#include "treadle/backends/cuda/attention/warp_keys.cuh"
#include "treadle/backends/cuda/paced_prefetch.cuh"

namespace treadle::cuda {

/// One block's share of the work: a tile of rows, a KV head, a slice of the values and a range of keys. The blocks
/// that differ only in their keys are a team. A `Whole` instance is for one format and width. The others read any
/// cache, but write only f16.
template <int KeyWidth, int ValueWidth, DType dtype, bool Whole>
class DecodeBlock {
 public:
  static constexpr int warps = DecodePlan::warps(KeyWidth);
  static constexpr int threads = warps * warp_size;

  __device__ DecodeBlock(const AttentionProblem& problem, const NewTokens& fresh, const DecodePlan& plan)
      : problem_(problem), fresh_(fresh), plan_(plan) {}

  /// Returns whether it has any work.
  __device__ __forceinline__ bool find_work() {
    const unsigned slices = slices_of(problem_.value_width, ValueWidth);
    const unsigned column = blockIdx.x % plan_.columns;
    const TileShare share = find_share(problem_, plan_, blockIdx.x / plan_.columns);
    tile_ = share.tile;
    if (tile_.rows <= 0) return false;
    split_ = share.split;
    kv_head_ = column / slices;
    begin_ = column % slices * ValueWidth;
    end_ = min(begin_ + ValueWidth, problem_.value_width);
    row_ = describe_row(problem_, tile_, kv_head_, threadIdx.x % mma_side);
    first_new_ = writes() ? position_of(problem_, tile_.first_token) : no_window;

    sight_ = sight_of(row_);
    keys_ = sight_.some;
    const unsigned first = static_cast<unsigned>(keys_.begin) / mma_side;
    const unsigned tiles = divide_up<unsigned>(keys_.end, mma_side) - first;
    if (tiles <= 2 * warps) return split_ == 0;  // a merge takes longer than a second tile
    const unsigned each = max(divide_up<unsigned>(tiles, share.splits), static_cast<unsigned>(warps));
    splits_ = divide_up(tiles, each);
    const int edge = (first + split_ * each) * mma_side;
    keys_ = {max(edge, keys_.begin), min(edge + static_cast<int>(each * mma_side), keys_.end)};
    return split_ < splits_;
  }

  /// Leaves each warp's part in its buffers.
  __device__ __forceinline__ void attend() {
    const int warp = warp_index();
    const WarpRoute route = {.first = (keys_.begin & -mma_side) + warp * mma_side,
                             .step = warps * mma_side,
                             .keys = keys_,
                             .begin = begin_,
                             .end = end_,
                             .buffer = buffers() + warp * warp_halves,
                             .queries = queries(),
                             .rows = rows(),
                             .clear = sight_.all};
    const KeyRange taken = {max(first_new_, keys_.begin),
                            min(first_new_ + tile_.end_token - tile_.first_token, keys_.end)};
    // New keys that shared memory has no room for are read back from the cache.
    const bool keeps = taken.end - taken.begin <= plan_.staged_tokens;
    const CachedHead cache = {problem_,
                              tile_.sequence,
                              kv_head_,
                              {keys_.begin, keeps ? max(min(keys_.end, first_new_), keys_.begin) : keys_.end}};
    const Stage stage = {.problem = problem_,
                         .fresh = fresh_,
                         .tile = tile_,
                         .kv_head = kv_head_,
                         .first_position = first_new_,
                         .taken = taken,
                         .kept = keeps ? taken : KeyRange{},
                         .queries = queries(),
                         .rows = buffers() + warps * warp_halves,
                         .scratch = route.buffer};
    Keys keys;
    if (keeps) keys.start(cache, route);
    stage_inputs(stage);
    if (!keeps) keys.start(cache, route);

    RunningSoftmax<KeyWidth, ValueWidth, 1, mma_side> softmax;
    keys.walk(cache, route, stage, softmax);
    Part::template store_warp<Keys::pairs_columns>(reinterpret_cast<float*>(route.buffer), softmax, tile_.rows);
    __syncthreads();
  }

  /// Merges the warps' parts, and then the team's if this block is its last. Returns false if it wrote a result that
  /// is not finite.
  __device__ __forceinline__ bool merge() const {
    const auto* own_parts = reinterpret_cast<const float*>(buffers());
    const auto merge_own = [&](int row, int column) {
      return Part::merge(own_parts, warp_halves / 2, warps, row, column);
    };
    if (splits_ == 1) return write_results(merge_own);
    constexpr int part_floats = mma_side * Part::row_floats;
    const unsigned leader = blockIdx.x - split_ * plan_.columns;
    const int stride = plan_.columns * part_floats;
    float* parts = plan_.partials + int64_t{leader} * part_floats;
    each_piece([&](int row, int column) { merge_own(row, column).store(parts + split_ * stride, row, column); });
    if (!arrives_last(plan_.arrivals + leader, splits_)) return true;
    return write_results([&](int row, int column) { return Part::merge(parts, stride, splits_, row, column); });
  }

  __device__ __forceinline__ void redo_exactly() const {
    for (int row = threadIdx.x / warp_size; row < tile_.rows; row += warps) {
      attend_exactly(problem_, tile_.sequence, rows()[row], queries() + row * (KeyWidth + 8), 1, begin_, end_);
    }
  }

 private:
  using Part = Partial<ValueWidth>;
  using Stage = NewTokenStage<KeyWidth, dtype>;
  using Keys =
      std::conditional_t<dtype == DType::f16, HalfKeys<KeyWidth, ValueWidth, Whole>, ByteKeys<KeyWidth, dtype>>;
  static constexpr int warp_halves = mma_side * (KeyWidth + 8 + ValueWidth + 8);

  // Shared memory, in order. The new keys and values come last.
  __device__ static Row* rows() { return ptx::dynamic_shared<Row>(); }
  __device__ static half* queries() { return reinterpret_cast<half*>(rows() + mma_side); }
  __device__ static half* buffers() { return queries() + mma_side * (KeyWidth + 8); }

  __device__ bool writes() const { return KeyWidth <= DecodePlan::widest_new_key && fresh_.key.data != nullptr; }

  /// Puts the rows, the queries and any new keys and values into shared memory.
  __device__ __forceinline__ void stage_inputs(const Stage& stage) const {
    if (threadIdx.x < mma_side) rows()[threadIdx.x] = row_;
    // Spare rows take part in the warp's votes, so what they hold must not vary.
    for (int i = tile_.rows * (KeyWidth + 8) + 8 * threadIdx.x; i < mma_side * (KeyWidth + 8); i += 8 * threads) {
      *reinterpret_cast<uint4*>(queries() + i) = {};
    }
    if (writes()) {
      stage.template run<warps>(row_);
    } else {
      __syncthreads();
      stage_queries<KeyWidth>(queries(), problem_, rows(), tile_.rows);
    }
    __syncthreads();
  }

  /// Calls visit(row, column) for each four values of the result.
  template <class Visit>
  __device__ __forceinline__ void each_piece(const Visit& visit) const {
    constexpr unsigned pieces = ValueWidth / 4;
#pragma unroll 1
    for (unsigned piece = threadIdx.x; piece < tile_.rows * pieces; piece += threads) {
      visit(piece / pieces, piece % pieces * 4);
    }
  }

  template <class Merge>
  __device__ __forceinline__ bool write_results(const Merge& merged) const {
    bool finite = true;
    each_piece([&](int row, int column) {
      const auto [x, top, total] = merged(row, column);
      const float factor = normalizer(problem_, rows()[row], top, total);
      float* result = problem_.result + int64_t{rows()[row].index} * problem_.value_width + begin_ + column;
      if (begin_ + column < end_) {
        *reinterpret_cast<float4*>(result) = {x.x * factor, x.y * factor, x.z * factor, x.w * factor};
      }
      finite = finite && (x.x + x.y + x.z + x.w) * 0 == 0;
    });
    return __syncthreads_and(finite) != 0;
  }

  const AttentionProblem& problem_;
  const NewTokens& fresh_;
  const DecodePlan& plan_;
  unsigned split_, splits_ = 1;
  RowTile tile_;
  Row row_;  // of the tile, at lane % 16
  int kv_head_;
  int begin_, end_;  // columns of the values
  int first_new_;    // the first position that the cache does not hold yet
  Sight sight_;
  KeyRange keys_;
};

/// Fetches this block's pieces, as if every block did.
__device__ __forceinline__ void fetch_share(const Lookahead& ahead) {
  const int64_t warp = (blockIdx.x * blockDim.x + threadIdx.x) / warp_size;
  prefetch_paced(ahead.data + warp * ahead.pieces * ahead.stride, ahead.pieces, Lookahead::piece_bytes, ahead.stride);
}

template <int KeyWidth, int ValueWidth, DType dtype, bool Whole>
__global__ void __launch_bounds__(DecodePlan::warps(KeyWidth) * warp_size, 2)
    decode_attention(const __grid_constant__ AttentionProblem problem, const __grid_constant__ NewTokens fresh,
                     const __grid_constant__ DecodePlan plan) {
  ptx::let_next_kernel_start();
  if (!fresh.settled) ptx::wait_for_previous_kernel();
  DecodeBlock<KeyWidth, ValueWidth, dtype, Whole> block(problem, fresh, plan);
  if (!block.find_work()) {
    for (const Lookahead& ahead : fresh.ahead) fetch_share(ahead);
    return ptx::wait_for_previous_kernel();
  }
  block.attend();
  if (!block.merge()) block.redo_exactly();
}

using DecodeKernel = void (*)(AttentionProblem, NewTokens, DecodePlan);

/// For a plan that `whole_heads`.
DecodeKernel whole_decode_kernel(const Pool& keys);

}  // namespace treadle::cuda
