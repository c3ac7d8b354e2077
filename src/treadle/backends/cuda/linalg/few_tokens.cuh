// One block's part of a product of up to eight tokens, which is bound by memory. Weights do not depend on the kernel
// before, so they are on their way while that one still runs.
//
// The block takes its tiles a few at a time. Within such a pass, units are listed column by column and each warp takes
// an equal run of the list, so that it reads a column of the input once for several tiles. Warps add up at the end.
#pragma once

#include "treadle/backends/cuda/linalg/fragments.cuh"
#include "treadle/backends/cuda/linalg/unit_ring.cuh"

namespace treadle::cuda {

inline constexpr int few_token_warps = 8;

struct FewTokenMemory {
  static constexpr int most_sums = 16;  // of a tile and a pair of tokens

  RingSlots rings[few_token_warps];
  float4 sums[few_token_warps][most_sums][8];
  alignas(16) std::byte chunks[few_token_warps][chunk_bytes];
  RingBarriers barriers[few_token_warps];
  float squares[few_token_warps];
};

/// Through a shuffle, which tells the compiler that all lanes agree on it.
__device__ __forceinline__ int uniform_warp() { return __shfl_sync(all_lanes, threadIdx.x / warp_size, 0); }

/// Small vectors that a step reads once would come from main memory just when the kernel is waiting for them.
__device__ __forceinline__ void prefetch_floats(const float* values, int count) {
  if (values == nullptr) return;
#pragma unroll 1
  for (int at = threadIdx.x * 32; at < count; at += few_token_warps * warp_size * 32) ptx::prefetch(values + at);
}

/// The rows that one block multiplies.
struct TileRun {
  const std::byte* units;     // of its first tile
  const std::byte* up_units;  // likewise, or null
  int tiles;
  int columns;
  int unit_bytes;
};

/// A warp's way through its units. A slot is a tile of the pass; with two matrices, their tiles alternate.
class UnitWalk {
 public:
  __device__ __forceinline__ UnitWalk(const TileRun& run, int pass_tiles, int warp)
      : run_(run), pass_tiles_(pass_tiles), warp_(warp) {
    begin(0);
  }

  __device__ __forceinline__ void begin(int first_tile) {
    first_tile_ = first_tile;
    slots = min(pass_tiles_, run_.tiles - first_tile) << gated();
    const int units = slots * run_.columns;
    const int first = units * warp_ / few_token_warps;
    left = units * (warp_ + 1) / few_token_warps - first;
    column = first / max(slots, 1);
    slot = first - column * slots;
  }

  __device__ __forceinline__ void step() {
    --left;
    if (++slot < slots) return;
    slot = 0;
    ++column;
  }

  /// The address of the next unit, through all passes; null after the last.
  __device__ __forceinline__ const std::byte* take() {
    while (left == 0) {
      if (first_tile_ + pass_tiles_ >= run_.tiles) return nullptr;
      begin(first_tile_ + pass_tiles_);
    }
    const int unit = (first_tile_ + (slot >> gated())) * run_.columns + column;
    const std::byte* units = (slot & gated()) != 0 ? run_.up_units : run_.units;
    step();
    return units + static_cast<int64_t>(unit) * run_.unit_bytes;
  }

  __device__ __forceinline__ int gated() const { return run_.up_units != nullptr ? 1 : 0; }

  int slots;
  int left;
  int column;
  int slot;

 private:
  TileRun run_;
  int pass_tiles_;
  int warp_;
  int first_tile_;
};

/// A warp's reader of chunks [column][token], one column ahead.
template <Form form>
class ChunkReader {
 public:
  __device__ __forceinline__ ChunkReader(const std::byte* chunks, int tokens)
      : own_(chunks + min(static_cast<int>(threadIdx.x % warp_size / 4), tokens - 1) * chunk_bytes),
        stride_(tokens * chunk_bytes) {}

  __device__ __forceinline__ void request(int column) { next_ = ChunkPieces::load(own_ + column * stride_); }
  __device__ __forceinline__ Operand<form> take(bool /*is_new*/) const { return Operand<form>(next_); }

 private:
  const std::byte* own_;
  int stride_;
  ChunkPieces next_;
};

/// The same for one token of f32, whose chunks it makes. The factor of an RMS norm is left for the results.
template <Form form>
class RowReader {
 public:
  __device__ __forceinline__ RowReader(const ProductInput& input, std::byte* scratch)
      : input_(input), scratch_(scratch) {}

  __device__ __forceinline__ void request(int column) {
    x_ = Values::load(input_.x, input_.width, column);
    weights_ = Values::load(input_.norm_weight, input_.norm_weight != nullptr ? input_.width : 0, column);
  }

  /// A column `is_new` to one warp of the block.
  __device__ __forceinline__ Operand<form> take(bool is_new) {
    if (input_.norm_weight != nullptr) {
#pragma unroll
      for (int i = 0; i < Values::count; ++i) {
        if (is_new) squares = fmaf(x_.values[i], x_.values[i], squares);
        x_.values[i] *= weights_.values[i];
      }
    }
    write_chunk(x_, scratch_);
    __syncwarp();
    return Operand<form>(ChunkPieces::load(scratch_));
  }

  float squares = 0;

 private:
  using Values = ColumnValues<form>;

  const ProductInput& input_;
  std::byte* scratch_;
  Values x_;
  Values weights_;
};

/// Construct it before the wait for the previous kernel. Then, while `has_pass`: `multiply`, `read_sums`, `next_pass`.
/// With `one_row` it reads a single token from `input`, and otherwise chunks. `bulk` needs Hopper.
template <bool one_row, bool bulk>
class FewTokenBlock {
 public:
  /// Which four sums of the pass a thread finishes, as in LaneSums.
  struct Place {
    bool exists;
    int row;  // from the run's first
    int token;
  };

  __device__ __forceinline__ FewTokenBlock(const TileRun& run, int tokens)
      : memory_(*ptx::dynamic_shared<FewTokenMemory>()),
        warp_(uniform_warp()),
        pairs_(one_row ? 1 : (tokens + 1) / 2),
        tiles_(run.tiles),
        pass_tiles_(FewTokenMemory::most_sums / pairs_ >> (run.up_units != nullptr ? 1 : 0)),
        ring_(memory_.rings[warp_], memory_.barriers[warp_], run.unit_bytes),
        ahead_(run, pass_tiles_, warp_),
        walk_(ahead_) {
#pragma unroll 1
    for (int stage = 0; stage < ring_.stages(); ++stage) ring_.request(ahead_.take());
    clear_sums();
  }

  __device__ __forceinline__ bool has_pass() const { return first_tile_ < tiles_; }

  __device__ __forceinline__ Place place() const {
    const int tile = threadIdx.x / 8 / pairs_;
    const int pair = threadIdx.x / 8 - tile * pairs_;
    return {tile < walk_.slots >> walk_.gated(), (first_tile_ + tile) * tile_rows + static_cast<int>(threadIdx.x % 8),
            2 * pair};
  }

  template <class Format>
  __device__ __forceinline__ void multiply(const ProductInput& input, const std::byte* chunks) {
    if constexpr (one_row) {
      RowReader<Format::form> reader(input, memory_.chunks[warp_]);
      add_units<Format>(reader);
      if (input.norm_weight == nullptr) return;
      const float squares = warp_sum(reader.squares);
      if (threadIdx.x % warp_size == 0) memory_.squares[warp_] = squares;
    } else {
      ChunkReader<Format::form> reader(chunks, input.tokens);
      add_units<Format>(reader);
    }
  }

  /// By the whole block, after `multiply`. The sums are those of `place`, if it exists.
  __device__ __forceinline__ void read_sums(const ProductInput& input, LaneSums& sums, LaneSums& up_sums) const {
    __syncthreads();
    const Place own = place();
    if (!own.exists) return;
    float factor = 1;
    if (one_row && input.norm_weight != nullptr) {
      float squares = 0;
      for (const float part : memory_.squares) squares += part;
      factor = rsqrtf(squares / input.width + input.epsilon);
    }
    const int at = ((own.row / tile_rows - first_tile_) << walk_.gated()) * pairs_ + own.token / 2;
    add_warps(at, factor, sums);
    if (walk_.gated() != 0) add_warps(at + pairs_, factor, up_sums);
  }

  __device__ __forceinline__ void next_pass() {
    first_tile_ += pass_tiles_;
    if (!has_pass()) return;
    __syncthreads();
    walk_.begin(first_tile_);
    clear_sums();
  }

 private:
  template <class Format, class Reader>
  __device__ __forceinline__ void add_units(Reader& reader) {
    if (walk_.left == 0) return;
    const int lane = threadIdx.x % warp_size;
    reader.request(walk_.column);
    do {
      const Operand<Format::form> x = reader.take(walk_.slot == 0);
      reader.request(walk_.column + (walk_.left > walk_.slots - walk_.slot ? 1 : 0));
      do {
        float4& kept = memory_.sums[warp_][walk_.slot * pairs_ + min(lane % 4, pairs_ - 1)][lane / 4];
        const float4 before = lane % 4 < pairs_ ? kept : float4{};
        LaneSums sums = {before.x, before.y, before.z, before.w};
        Fragments<Format>(ring_.front()).multiply(x, sums);
        if (lane % 4 < pairs_) kept = {sums[0], sums[1], sums[2], sums[3]};
        ring_.request(ahead_.take());
        walk_.step();
      } while (walk_.left > 0 && walk_.slot > 0);
    } while (walk_.left > 0);
  }

  __device__ __forceinline__ void clear_sums() const {
    for (int i = threadIdx.x % warp_size; i < walk_.slots * pairs_ * 8; i += warp_size)
      memory_.sums[warp_][i / 8][i % 8] = {};
    __syncwarp();
  }

  __device__ __forceinline__ void add_warps(int at, float factor, LaneSums& sums) const {
    float4 total = {};
#pragma unroll
    for (int warp = 0; warp < few_token_warps; ++warp) {
      const float4 part = memory_.sums[warp][at][threadIdx.x % 8];
      total = {total.x + part.x, total.y + part.y, total.z + part.z, total.w + part.w};
    }
    sums[0] = total.x * factor;
    sums[1] = total.y * factor;
    sums[2] = total.z * factor;
    sums[3] = total.w * factor;
  }

  FewTokenMemory& memory_;
  int warp_;
  int pairs_;
  int tiles_;
  int pass_tiles_;
  int first_tile_ = 0;
  UnitRing<bulk> ring_;
  UnitWalk ahead_;  // of the ring's requests
  UnitWalk walk_;
};

}  // namespace treadle::cuda
