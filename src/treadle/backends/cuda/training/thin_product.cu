// Products whose result has few columns or few rows, as a LoRA's have. They are bound by reading the other factor. A
// block takes 32 by 16 sums, and its warps take turns along the inner dimension, each with its own ring of stages.
#include "treadle/backends/cuda/training/bf16.cuh"
#include "treadle/backends/cuda/training/thin_product.h"

namespace treadle::cuda {
namespace {

constexpr int warps = 8;
constexpr int threads = warps * warp_size;
constexpr int wide_tile = 32;
constexpr int thin_tile = 16;
constexpr int depth = 64;
constexpr int stages = 2;
constexpr int wide_bytes = wide_tile * depth * sizeof(Bf16);
constexpr int stage_bytes = wide_bytes + thin_tile * depth * sizeof(Bf16);

struct Factor {
  const Bf16* values;
  int outer;
  int64_t result_step;
};

struct Problem {
  Factor wide;
  Factor thin;
  int inner;
  const float* scale;
  const float* addend;
  float* out;
  Bf16* rounded;
};

/// A stage holds a factor as memory does: in lines along the inner dimension, or across it. Pieces of 16 bytes are
/// permuted in each line, so that those of eight lines fall in different banks.
template <int Outer, bool AlongInner>
struct Tile {
  static constexpr int pieces = (AlongInner ? depth : Outer) / 8;
  static constexpr int lines = AlongInner ? Outer : depth;

  static __device__ int place(int line, int piece) {
    return (line * pieces + (piece ^ line * pieces / 8 % pieces)) * 16;
  }

  /// What lies outside becomes zeros.
  static __device__ __forceinline__ void start_copy(char* stage, const Factor& factor, int outer, int inner,
                                                    int inner_end) {
    const auto lane = static_cast<int>(threadIdx.x % warp_size);
    const int length = AlongInner ? inner_end : factor.outer;
    const int along = (AlongInner ? inner : outer) + lane % pieces * 8;
#pragma unroll
    for (int first = 0; first < lines; first += warp_size / pieces) {
      const int line = first + lane / pieces;
      const int across = (AlongInner ? outer : inner) + line;
      const bool inside = along < length && across < (AlongInner ? factor.outer : inner_end);
      ptx::copy_async(stage + place(line, lane % pieces), factor.values + across * padded_to_eight(length) + along,
                      inside);
    }
  }

  /// 16 by 16 values as mma takes a. Those for b are words 0 and 2, and 1 and 3.
  static __device__ __forceinline__ void read(uint32_t (&to)[4], const char* stage, int outer, int inner) {
    const auto lane = static_cast<int>(threadIdx.x % warp_size);
    outer += lane / 8 % 2 * 8;
    inner += lane / 16 * 8;
    if constexpr (AlongInner) {
      ptx::load_matrices(to, stage + place(outer + lane % 8, inner / 8));
    } else {
      ptx::load_matrices_transposed(to, stage + place(inner + lane % 8, outer / 8));
    }
  }
};

using Sums = float[wide_tile / 16][thin_tile / 8][4];

/// Adds the warps' sums in order, through the shared memory of their rings.
__device__ __forceinline__ void write_sums(const Problem& problem, const Sums& sums, int top, int left) {
  constexpr int line = thin_tile + 1;
  auto* shared = ptx::dynamic_shared<float>();
  const unsigned lane = threadIdx.x % warp_size;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < wide_tile * thin_tile / warp_size; ++i) {
    const unsigned row = threadIdx.x / warp_size * wide_tile + i / 8 * 16 + i / 2 % 2 * 8 + lane / 4;
    shared[row * line + i / 4 % 2 * 8 + lane % 4 * 2 + i % 2] = sums[i / 8][i / 4 % 2][i % 4];
  }
  __syncthreads();
  const bool thin_is_near = problem.thin.result_step == 1;
#pragma unroll
  for (int i = static_cast<int>(threadIdx.x); i < wide_tile * thin_tile; i += threads) {
    const int row = thin_is_near ? i / thin_tile : i % wide_tile;
    const int column = thin_is_near ? i % thin_tile : i / wide_tile;
    if (top + row >= problem.wide.outer || left + column >= problem.thin.outer) continue;
    const int64_t at = (top + row) * problem.wide.result_step + (left + column) * problem.thin.result_step;
    float sum = 0;
#pragma unroll
    for (int warp = 0; warp < warps; ++warp) sum += shared[(warp * wide_tile + row) * line + column];
    if (problem.addend != nullptr) sum += problem.addend[at];
    if (problem.scale != nullptr) sum *= *problem.scale;
    if (problem.out != nullptr) problem.out[at] = sum;
    if (problem.rounded != nullptr) problem.rounded[at] = static_cast<Bf16>(round_pair(sum, 0));
  }
}

template <bool WideAlongInner, bool ThinAlongInner>
__global__ void __launch_bounds__(threads) multiply_slices(const __grid_constant__ Problem problem) {
  using Wide = Tile<wide_tile, WideAlongInner>;
  using Thin = Tile<thin_tile, ThinAlongInner>;
  const int slices = divide_up(problem.thin.outer, thin_tile);
  const int top = static_cast<int>(blockIdx.x) / slices * wide_tile;
  const int left = static_cast<int>(blockIdx.x) % slices * thin_tile;
  const auto warp = static_cast<int>(threadIdx.x / warp_size);
  const auto stage_of = [&](int turn) { return ptx::dynamic_shared() + (warp * stages + turn % stages) * stage_bytes; };
  const auto inner_of = [&](int turn) { return (turn * warps + warp) * depth; };
  const auto start = [&](int turn) {
    if (inner_of(turn) < problem.inner) {
      Wide::start_copy(stage_of(turn), problem.wide, top, inner_of(turn), problem.inner);
      Thin::start_copy(stage_of(turn) + wide_bytes, problem.thin, left, inner_of(turn), problem.inner);
    }
    ptx::commit_copies();
  };
  follow_previous_kernel();
#pragma unroll
  for (int turn = 0; turn < stages; ++turn) start(turn);
  Sums sums = {};
  for (int turn = 0; inner_of(turn) < problem.inner; ++turn) {
    ptx::wait_copies<stages - 1>();
    __syncwarp();
#pragma unroll
    for (int inner = 0; inner < depth; inner += 16) {
      uint32_t a[4];
      uint32_t b[4];
      Thin::read(b, stage_of(turn) + wide_bytes, 0, inner);
#pragma unroll
      for (int m = 0; m < wide_tile / 16; ++m) {
        Wide::read(a, stage_of(turn), m * 16, inner);
        ptx::mma_bf16(sums[m][0], a, b[0], b[2]);
        ptx::mma_bf16(sums[m][1], a, b[1], b[3]);
      }
    }
    __syncwarp();
    start(turn + stages);
  }
  ptx::wait_copies<0>();
  write_sums(problem, sums, top, left);
}

}  // namespace

void multiply_thin(const Bf16Product& product, const float* scale, const Stream& stream) {
  const Bf16ProductAttributes& sizes = product.sizes;
  const Factor factors[] = {{product.a, static_cast<int>(sizes.rows), sizes.columns},
                            {product.b, static_cast<int>(sizes.columns), 1}};
  const bool along_inner[] = {!sizes.a_transposed, sizes.b_transposed};
  const int thin = sizes.columns <= sizes.rows ? 1 : 0;
  const Problem problem = {factors[1 - thin], factors[thin],  static_cast<int>(sizes.inner), scale, product.addend,
                           product.out,       product.rounded};
  const auto kernel = along_inner[1 - thin]
                          ? (along_inner[thin] ? multiply_slices<true, true> : multiply_slices<true, false>)
                          : (along_inner[thin] ? multiply_slices<false, true> : multiply_slices<false, false>);
  const int blocks = divide_up(problem.wide.outer, wide_tile) * divide_up(problem.thin.outer, thin_tile);
  launch(
      kernel,
      {.grid = dim3(blocks), .block = threads, .shared_bytes = size_t{warps} * stages * stage_bytes, .overlap = true},
      stream, problem);
}

}  // namespace treadle::cuda
