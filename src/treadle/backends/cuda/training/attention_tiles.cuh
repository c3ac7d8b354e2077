// The parts that packed attention's forward and backward kernels share. A warp owns 16 of its block's tokens, and holds
// their sums as mma leaves them: [columns / 8][4], for the rows lane / 4 and 8 further.
#pragma once

#include "treadle/backends/cuda/training/attention_spans.cuh"

namespace treadle::cuda::packed {

inline constexpr int threads = own_tokens / 16 * warp_size;

__device__ __forceinline__ int lane() { return static_cast<int>(threadIdx.x % warp_size); }
__device__ __forceinline__ int warp_top() { return static_cast<int>(threadIdx.x / warp_size) * 16; }

/// Tokens of one head in shared memory. The padding puts eight rows in different banks.
template <int Rows, int Width>
struct Tile {
  __device__ void start_copy(const RoundedHeads& from, int head, int first, int tokens) {
    constexpr int pieces = Width / 8;
    const int top = static_cast<int>(threadIdx.x / pieces);
    const int column = static_cast<int>(threadIdx.x % pieces) * 8;
    const Bf16* source = from.values + (first + top) * from.token_step + head * from.head_step + column;
#pragma unroll
    for (int row = 0; row < Rows; row += threads / pieces) {
      ptx::copy_async(&values[top + row][column], source + row * from.token_step,
                      first + top + row < tokens && column < from.width);
    }
  }

  alignas(16) Bf16 values[Rows][Width + 8];
};

/// sums = the warp's rows of `own`, times the transpose of `met`.
template <int Met, int Width>
__device__ __forceinline__ void compare(float (&sums)[Met / 8][4], const Tile<own_tokens, Width>& own,
                                        const Tile<Met, Width>& met) {
#pragma unroll
  for (int k = 0; k < Width; k += 16) {
    uint32_t a[4];
    ptx::load_matrices(a, &own.values[warp_top() + lane() % 16][k + lane() / 16 * 8]);
#pragma unroll
    for (int n = 0; n < Met / 8; n += 2) {
      uint32_t b[4];
      ptx::load_matrices(b, &met.values[n * 8 + lane() / 16 * 8 + lane() % 8][k + lane() / 8 % 2 * 8]);
      ptx::mma_bf16(sums[n], a, b[0], b[1]);
      ptx::mma_bf16(sums[n + 1], a, b[2], b[3]);
    }
  }
}

/// sums += weights times `met`.
template <int Met, int Width>
__device__ __forceinline__ void add_weighted(float (&sums)[Width / 8][4], const float (&weights)[Met / 8][4],
                                             const Tile<Met, Width>& met) {
#pragma unroll
  for (int k = 0; k < Met / 8; k += 2) {
    const uint32_t a[4] = {round_pair(weights[k][0], weights[k][1]), round_pair(weights[k][2], weights[k][3]),
                           round_pair(weights[k + 1][0], weights[k + 1][1]),
                           round_pair(weights[k + 1][2], weights[k + 1][3])};
#pragma unroll
    for (int n = 0; n < Width / 8; n += 2) {
      uint32_t b[4];
      ptx::load_matrices_transposed(b, &met.values[k * 8 + lane() % 16][n * 8 + lane() / 16 * 8]);
      ptx::mma_bf16(sums[n], a, b[0], b[1]);
      ptx::mma_bf16(sums[n + 1], a, b[2], b[3]);
    }
  }
}

/// Calls `work(n, i)` for each of a thread's sums. Its row is i / 2, and its column n * 8 + lane % 4 * 2 + i % 2.
template <int Columns, class Work>
__device__ __forceinline__ void for_each_sum(const Work& work) {
#pragma unroll
  for (int n = 0; n < Columns / 8; ++n) {
#pragma unroll
    for (int i = 0; i < 4; ++i) work(n, i);
  }
}

/// Which tokens a block and each of its threads meet.
template <int Met>
class Sight {
 public:
  __device__ Sight(const PackedProblem& problem, bool owns_keys) : problem_(problem) {
    const Span of_first = span_of(problem, first_own(), owns_keys);
    const Span of_last = span_of(problem, min(first_own() + own_tokens, problem.tokens) - 1, owns_keys);
    first_met_ = of_first.begin / Met * Met;
    tiles_ = max(1, divide_up(of_last.end - first_met_, Met));
    common_ = {of_last.begin, of_first.end};
#pragma unroll
    for (int row = 0; row < 2; ++row) rows_[row] = span_of(problem, min(own(row), problem.tokens - 1), owns_keys);
  }

  static __device__ int first_own() { return static_cast<int>(blockIdx.x) * own_tokens; }
  static __device__ int own(int row) { return first_own() + warp_top() + lane() / 4 + row * 8; }
  __device__ int tiles() const { return tiles_; }
  __device__ int first_of(int tile) const { return first_met_ + tile * Met; }

  /// Turns products into scores in base 2. Where there is a cap, calls `on_cap(n, i, its derivative)`.
  template <class OnCap>
  __device__ __forceinline__ void score(float (&sums)[Met / 8][4], int tile, int head, const OnCap& on_cap) const {
    if (problem_.cap > 0) {
      const float inward = problem_.scale / problem_.cap;
      for_each_sum<Met>([&](int n, int i) {
        const float squashed = tanhf(sums[n][i] * inward);
        sums[n][i] = squashed * (problem_.cap * log2_of_e);
        on_cap(n, i, 1 - squashed * squashed);
      });
    } else {
      for_each_sum<Met>([&](int n, int i) { sums[n][i] *= problem_.scale * log2_of_e; });
    }
    const int first = first_of(tile);
    const auto met = [&](int n, int i) { return first + n * 8 + lane() % 4 * 2 + i % 2; };
    if (problem_.slopes != nullptr) {
      const float slope = problem_.slopes[head] * log2_of_e;
      for_each_sum<Met>([&](int n, int i) { sums[n][i] -= slope * fabsf(static_cast<float>(met(n, i) - own(i / 2))); });
    }
    if (first >= common_.begin && first + Met <= common_.end) return;
    for_each_sum<Met>([&](int n, int i) {
      if (met(n, i) < rows_[i / 2].begin || met(n, i) >= rows_[i / 2].end) sums[n][i] = -INFINITY;
    });
  }

  /// Writes the warp's rows of the block's head, each times its factor.
  template <int Width>
  __device__ __forceinline__ void write(const ResultHeads& out, const float (&sums)[Width / 8][4],
                                        const float (&factors)[2]) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      if (own(row) >= problem_.tokens) continue;
      const int64_t first = out.index(own(row), static_cast<int>(blockIdx.y));
      float* line = static_cast<float*>(out.values) + first;
#pragma unroll
      for (int n = 0; n < Width / 8; ++n) {
        const int column = n * 8 + lane() % 4 * 2;
        if (column >= out.width) continue;
        const float2 pair = make_float2(sums[n][2 * row] * factors[row], sums[n][2 * row + 1] * factors[row]);
        if (out.rounded) {
          *reinterpret_cast<uint32_t*>(static_cast<Bf16*>(out.values) + first + column) = round_pair(pair.x, pair.y);
        } else if (out.width % 2 == 0) {
          *reinterpret_cast<float2*>(line + column) = pair;
        } else {
          line[column] = pair.x;
          if (column + 1 < out.width) line[column + 1] = pair.y;
        }
      }
    }
  }

 private:
  const PackedProblem& problem_;
  int first_met_;
  int tiles_;
  Span common_;  // what all of the block's tokens see
  Span rows_[2];
};

inline LaunchShape shape_for(const PackedProblem& problem, int heads, size_t shared_bytes) {
  return {.grid = dim3(divide_up(problem.tokens, own_tokens), heads),
          .block = threads,
          .shared_bytes = shared_bytes,
          .overlap = true};
}

}  // namespace treadle::cuda::packed
