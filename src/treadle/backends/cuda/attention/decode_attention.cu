// Attention for sequences with few rows: bound by memory when they are long, and by latency when they are short.
//
// Each warp streams its own tiles of 16 keys, and refills a buffer as soon as it has multiplied it. Its first tile does
// not depend on the previous kernel, so it arrives while that still runs. The grid is fixed, since lengths are data.
#include "treadle/backends/cuda/attention/exact_attention.cuh"
#include "treadle/backends/cuda/attention/new_tokens.cuh"
#include "treadle/backends/cuda/attention/partials.cuh"
#include "treadle/backends/cuda/attention/running_softmax.cuh"

namespace treadle::cuda {
namespace {

/// One block's share of the work: a tile of rows, a KV head, a slice of the values and a range of keys. The blocks
/// that differ only in their keys are a team.
template <int KeyWidth, int ValueWidth>
class DecodeBlock {
 public:
  static constexpr int warps = DecodePlan::warps(KeyWidth);
  static constexpr int threads = warps * warp_size;

  __device__ DecodeBlock(const AttentionProblem& problem, const NewTokens& fresh, const DecodePlan& plan)
      : problem_(problem), fresh_(fresh), plan_(plan) {}

  /// Returns whether it has any work.
  __device__ __forceinline__ bool find_share() {
    const unsigned slices = slices_of(problem_.value_width, ValueWidth);
    const unsigned columns = problem_.keys.heads * slices;
    split_ = blockIdx.x / plan_.teams;
    team_ = blockIdx.x % plan_.teams;
    tile_ = find_tile(problem_, team_ / columns, mma_side);
    if (tile_.rows <= 0) return false;
    kv_head_ = team_ % columns / slices;
    begin_ = team_ % slices * ValueWidth;
    end_ = min(begin_ + ValueWidth, problem_.value_width);
    row_ = describe_row(problem_, tile_, kv_head_, threadIdx.x % mma_side);
    first_new_ = writes() ? position_of(problem_, tile_.first_token) : no_window;

    sight_ = sight_of(row_);
    keys_ = sight_.some;
    const unsigned first = static_cast<unsigned>(keys_.begin) / mma_side;
    const unsigned tiles = divide_up<unsigned>(keys_.end, mma_side) - first;
    if (tiles <= 2 * warps) return split_ == 0;  // a merge takes longer than a second tile
    const unsigned each = max(divide_up<unsigned>(tiles, plan_.splits), plan_.split_keys / mma_side);
    splits_ = divide_up(tiles, each);
    const int edge = (first + split_ * each) * mma_side;
    keys_ = {max(edge, keys_.begin), min(edge + static_cast<int>(each * mma_side), keys_.end)};
    return split_ < splits_;
  }

  /// Leaves each warp's part in its buffers.
  __device__ __forceinline__ void attend() {
    constexpr int step = warps * mma_side;
    const int warp = warp_index();
    half* keys = buffers() + warp * warp_halves;
    half* values = keys + mma_side * (KeyWidth + 8);
    const CachedHead cache = {
        problem_, tile_.sequence, kv_head_, {keys_.begin, max(min(keys_.end, first_new_), keys_.begin)}};
    int first = (keys_.begin & -mma_side) + warp * mma_side;
    const KeyTile opening = cache.tile_at(first);
    KeyTile next = cache.tile_at(first + step);
    KeyTile later = cache.tile_at(first + 2 * step);
    if (first < keys_.end) {
      cache.copy<KeyWidth>(keys, problem_.keys, opening, 0, problem_.keys.width);
      cache.copy<ValueWidth>(values, problem_.values, opening, begin_, end_);
    }
    cache.prefetch(next);
    const NewTokenStage<KeyWidth> stage = stage_inputs();

    RunningSoftmax<KeyWidth, ValueWidth, 1, mma_side> softmax;
    for (; first < keys_.end; first += step) {
      const bool more = next.first < keys_.end;
      receive_tile<KeyWidth, 1>(keys, problem_.keys, 0, problem_.keys.width);
      softmax.score(queries() + lanes_row() * (KeyWidth + 8),
                    stage.row_or(first + lanes_key(), 0, keys + lanes_key() * (KeyWidth + 8)));
      __syncwarp();
      more ? cache.copy<KeyWidth>(keys, problem_.keys, next, 0, problem_.keys.width) : ptx::commit_copies();
      softmax.adjust(problem_, rows(), sight_.all, first);
      receive_tile<ValueWidth, 1>(values, problem_.values, begin_, end_);
      softmax.mix(stage.row_or(first + lanes_row(), 1, values + lanes_row() * (ValueWidth + 8)));
      __syncwarp();
      if (!more) break;
      cache.copy<ValueWidth>(values, problem_.values, next, begin_, end_);
      cache.prefetch(later);
      next = later;
      later = cache.tile_at(later.first + step);
    }
    Part::store_warp(reinterpret_cast<float*>(keys), softmax, tile_.rows);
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
    float* parts = plan_.partials + int64_t{team_} * plan_.splits * part_floats;
    each_piece([&](int row, int column) { merge_own(row, column).store(parts + split_ * part_floats, row, column); });
    if (!arrives_last(plan_.arrivals + team_, splits_)) return true;
    return write_results([&](int row, int column) { return Part::merge(parts, part_floats, splits_, row, column); });
  }

  __device__ __forceinline__ void redo_exactly() const {
    for (int row = threadIdx.x / warp_size; row < tile_.rows; row += warps) {
      attend_exactly(problem_, tile_.sequence, rows()[row], queries() + row * (KeyWidth + 8), 1, begin_, end_);
    }
  }

 private:
  using Part = Partial<ValueWidth>;
  static constexpr int warp_halves = mma_side * (KeyWidth + 8 + ValueWidth + 8);

  // Shared memory, in order. The new keys and values come last.
  __device__ static Row* rows() { return ptx::dynamic_shared<Row>(); }
  __device__ static half* queries() { return reinterpret_cast<half*>(rows() + mma_side); }
  __device__ static half* buffers() { return queries() + mma_side * (KeyWidth + 8); }

  __device__ bool writes() const { return KeyWidth <= DecodePlan::widest_new_key && fresh_.key.data != nullptr; }

  /// Puts the rows, the queries and any new keys and values into shared memory.
  __device__ __forceinline__ NewTokenStage<KeyWidth> stage_inputs() const {
    if (threadIdx.x < mma_side) rows()[threadIdx.x] = row_;
    // Spare rows take part in the warp's votes, so what they hold must not vary.
    for (int i = tile_.rows * (KeyWidth + 8) + 8 * threadIdx.x; i < mma_side * (KeyWidth + 8); i += 8 * threads) {
      *reinterpret_cast<uint4*>(queries() + i) = {};
    }
    const KeyRange taken = {max(first_new_, keys_.begin),
                            min(first_new_ + tile_.end_token - tile_.first_token, keys_.end)};
    const NewTokenStage<KeyWidth> stage = {problem_,   fresh_, tile_,     kv_head_,
                                           first_new_, taken,  queries(), buffers() + warps * warp_halves};
    if (writes()) {
      stage.template run<warps>(row_);
    } else {
      __syncthreads();
      stage_queries<KeyWidth>(queries(), problem_, rows(), tile_.rows);
    }
    __syncthreads();
    return stage;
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
  unsigned team_, split_, splits_ = 1;
  RowTile tile_;
  Row row_;  // of the tile, at lane % 16
  int kv_head_;
  int begin_, end_;  // columns of the values
  int first_new_;    // the first position that the cache does not hold yet
  Sight sight_;
  KeyRange keys_;
};

/// Asks L2 for this block's part of a range, as if every block did.
__device__ inline void prefetch_share(const char* data, int bytes) {
  const unsigned warps = blockDim.x / warp_size;
  const int each = divide_up<unsigned>(bytes, gridDim.x * warps * 128) * 128;
  const int first = (blockIdx.x * warps + threadIdx.x / warp_size) * each;
  if (threadIdx.x % warp_size == 0 && first + each <= bytes && each > 0) ptx::bulk_prefetch(data + first, each);
}

template <int KeyWidth, int ValueWidth>
__global__ void __launch_bounds__(DecodePlan::warps(KeyWidth) * warp_size, 2)
    decode_attention(const __grid_constant__ AttentionProblem problem, const __grid_constant__ NewTokens fresh,
                     const __grid_constant__ DecodePlan plan) {
  ptx::let_next_kernel_start();
  if (!fresh.settled) ptx::wait_for_previous_kernel();
  DecodeBlock<KeyWidth, ValueWidth> block(problem, fresh, plan);
  if (!block.find_share()) {
    ptx::wait_for_previous_kernel();
    return prefetch_share(fresh.next_weight, fresh.next_bytes);
  }
  block.attend();
  if (!block.merge()) block.redo_exactly();
}

auto kernel_for(const TileWidths& widths) {
  switch (widths.key) {
    case 64: return +decode_attention<64, 64>;
    case 128: return +decode_attention<128, 128>;
    case 256: return +decode_attention<256, 256>;
    default: return +decode_attention<576, 256>;
  }
}

}  // namespace

void launch_decode_attention(const AttentionProblem& problem, const NewTokens& fresh, const DecodePlan& plan,
                             const Stream& stream) {
  // A multiprocessor has room for two blocks of overlapping kernels. Unless this one holds a place on each until the
  // previous kernel ends, some get two blocks of the next product, and of every one after it.
  const int blocks = max(plan.teams * plan.splits, stream.properties.hopper ? stream.properties.multiprocessors : 1);
  launch(kernel_for(plan.widths),
         {.grid = dim3(blocks),
          .block = dim3(DecodePlan::warps(plan.widths.key) * warp_size),
          .shared_bytes = static_cast<size_t>(plan.shared_bytes(fresh.key.data != nullptr ? problem.tokens : 0)),
          .overlap = true},
         stream, problem, fresh, plan);
}

}  // namespace treadle::cuda
