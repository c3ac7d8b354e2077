// Attention's two products, on a warpgroup. Sum i of a thread is in its row i / 2 % 2, and in column
// i / 4 * 8 + lane % 4 * 2 + i % 2.
#pragma once

#include "treadle/backends/cuda/flash/pipeline.cuh"

namespace treadle::cuda::flash {

inline constexpr int panel_width = 64;

/// Tokens of one head in shared memory, in swizzled panels.
template <int Rows, int Width>
struct alignas(1024) Tile {
  static constexpr int row_bytes = 2 * panel_width;

  /// Where the eight values are that start at `column`.
  __device__ __forceinline__ char* piece(int row, int column) {
    return panels[column / panel_width][0] + swizzled(row * row_bytes + column % panel_width * 2);
  }
  /// wgmma's descriptor of the 16 columns of this step.
  __device__ __forceinline__ uint64_t columns(int step, int first_row = 0) const {
    return ptx::describe_tile(panels[0][first_row]) + (step / 4 * sizeof(panels[0]) + step % 4 * 32) / 16;
  }
  /// Likewise of 16 rows, transposed.
  __device__ __forceinline__ uint64_t rows(int step) const {
    return ptx::describe_tile<true>(panels, Swizzle::bytes128, sizeof(panels[0])) + step * row_bytes;
  }

  char panels[Width / panel_width][Rows][row_bytes];
};

/// A warp's 16 rows of 16-bit floats, as the left operand of a product.
template <int Columns>
struct Fragments {
  __device__ __forceinline__ const auto& operator()(int step) const { return steps[step]; }

  /// The pair that stands where sums 2 i and 2 i + 1 do.
  __device__ __forceinline__ uint32_t& pair(int i) { return steps[i / 4][i % 4]; }

  __device__ __forceinline__ void load(Tile<own_rows, Columns>& tile) {
    const int row = static_cast<int>(threadIdx.x / warp_size) * 16 + lane() % 16;
#pragma unroll
    for (int step = 0; step < Columns / 16; ++step)
      ptx::load_matrices(steps[step], tile.piece(row, step * 16 + lane() / 16 * 8));
  }

  __device__ __forceinline__ void pin() {
#pragma unroll
    for (auto& step : steps) ptx::pin(step);
  }

  uint32_t steps[Columns / 16][4];
};

template <class T>
__device__ __forceinline__ uint32_t pack(float low, float high) {
  if constexpr (std::is_same_v<T, half>) {
    const half2 pair = __floats2half2_rn(low, high);
    return *reinterpret_cast<const uint32_t*>(&pair);
  } else {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    return *reinterpret_cast<const uint32_t*>(&pair);
  }
}

/// Starts sums = own times the transpose of `met`. `own(step)` gives 16 columns, in registers or as a descriptor.
template <class T, int Met, int Width, class Own>
__device__ __forceinline__ void start_comparing(float (&sums)[Met / 2], const Own& own, const Tile<Met, Width>& met) {
#pragma unroll
  for (int step = 0; step < Width / 16; ++step) ptx::wgmma<T>(sums, own(step), met.columns(step), step > 0);
}

/// Starts sums += weights times `met`.
template <class T, int Met, int Width>
__device__ __forceinline__ void start_adding(float (&sums)[Width / 2], const Fragments<Met>& weights,
                                             const Tile<Met, Width>& met) {
#pragma unroll
  for (int step = 0; step < Met / 16; ++step) ptx::wgmma<T, true>(sums, weights(step), met.rows(step));
}

/// Writes a thread's pair of every eight columns, up to `width`.
template <int Count>
__device__ __forceinline__ void write_row(float* line, int width, const float2 (&pairs)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if (8 * i < width) *reinterpret_cast<float2*>(line + lane() % 4 * 2 + 8 * i) = pairs[i];
  }
}

/// The tokens that each of a thread's two rows sees, from `begins` up to `ends`.
struct Mask {
  /// Gives minus infinity to the other scores of the tile that starts at token `first`. A whole warp calls it.
  template <int Count>
  __device__ __forceinline__ void apply(float (&scores)[Count], int first) const {
    constexpr int met = 2 * Count;
    if (!__any_sync(all_lanes, first < max(begins[0], begins[1]) || first + met > min(ends[0], ends[1]))) return;
    // A bit for each of this thread's columns.
    const auto before = [&](int token) {
      const int columns = min(max(token - first - lane() % 4 * 2, 0), met);
      return static_cast<uint32_t>((uint64_t{1} << (columns / 8 * 2 + min(columns % 8, 2))) - 1);
    };
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const uint32_t seen = before(ends[row]) & ~before(begins[row]);
#pragma unroll
      for (int bit = 0; bit < Count / 2; ++bit) {
        float& score = scores[bit / 2 * 4 + row * 2 + bit % 2];
        score = (seen & 1U << bit) != 0 ? score : -INFINITY;
      }
    }
  }

  int begins[2];
  int ends[2];
};

}  // namespace treadle::cuda::flash
