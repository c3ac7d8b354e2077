// What the forward and the backward kernel for packed sequences share. An item's tokens are consecutive, wherever
// sequences begin.
#pragma once

#include "treadle/backends/cuda/flash/products.cuh"
#include "treadle/backends/cuda/training/attention_spans.cuh"

namespace treadle::cuda::flash {

inline constexpr int box_tokens = 64;

inline TensorMap map_of(const RoundedHeads& x, int tokens) {
  return make_tensor_map(
      x.values, {{x.width, 2, panel_width}, {x.heads, 2 * x.head_step, 1}, {tokens, 2 * x.token_step, box_tokens}});
}

/// Of a sequence of the mean length: two vectors for each token.
inline int64_t met_bytes(const PackedProblem& problem, int width) {
  return int64_t{problem.tokens} / problem.sequences * 4 * width;
}

inline bool is_narrow(const PackedProblem& problem) {
  return std::max(problem.key.width, problem.value.width) <= widest_head / 2;
}

/// One lane calls it. Tokens and columns past the tensor's become zeros.
template <int Rows, int Width>
__device__ __forceinline__ void start_copy(Tile<Rows, Width>& tile, const TensorMap& map, int head, int first,
                                           uint64_t* barrier) {
#pragma unroll
  for (int row = 0; row < Rows; row += box_tokens) {
#pragma unroll
    for (int panel = 0; panel < Width / panel_width; ++panel)
      ptx::load_box(tile.panels[panel][row], map, {panel * panel_width, head, first + row}, barrier);
  }
}

/// Neighbouring lanes swap a pair, so that four of them fill a sector of 32 bytes.
template <int Count>
__device__ __forceinline__ void write_row(Bf16* line, int width, const float2 (&pairs)[Count]) {
  const bool odd = lane() % 2 == 1;
  const int column = lane() % 2 * 8 + lane() % 4 / 2 * 4;
#pragma unroll
  for (int i = 0; i < Count; i += 2) {
    const uint32_t left = pack<nv_bfloat16>(pairs[i].x, pairs[i].y);
    const uint32_t right = pack<nv_bfloat16>(pairs[i + 1].x, pairs[i + 1].y);
    const uint32_t other = __shfl_xor_sync(all_lanes, odd ? left : right, 1);
    const uint2 four = {odd ? other : left, odd ? right : other};
    if (8 * i + column < width) *reinterpret_cast<uint2*>(line + column + 8 * i) = four;
  }
}

struct PackedItem {
  /// A whole warp calls it. In causal attention, late queries and early keys have the most work.
  template <int Met>
  static __device__ __forceinline__ PackedItem of(const PackedProblem& problem, int rank, int head, bool owns_keys) {
    const int first_own = (owns_keys ? rank : divide_up(problem.tokens, own_rows) - 1 - rank) * own_rows;
    const int token = lane() == 0 ? first_own : min(first_own + own_rows, problem.tokens) - 1;
    const int sequence = packed::sequence_of(problem, token, {0, problem.sequences});
    const packed::Span span = packed::span_of(problem, token, sequence, owns_keys);
    const int first_met = uniform(span.begin) / Met * Met;
    return {.head = head,
            .first_own = first_own,
            .first_met = first_met,
            .tiles = max(1, divide_up(__shfl_sync(all_lanes, span.end, 1) - first_met, Met)),
            .sequences = {uniform(sequence), __shfl_sync(all_lanes, sequence, 1) + 1}};
  }

  __device__ __forceinline__ Mask mask(const PackedProblem& problem, bool owns_keys) const {
    Mask seen;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const int token = min(first_own + own_row(row), problem.tokens - 1);
      const packed::Span span =
          packed::span_of(problem, token, packed::sequence_of(problem, token, sequences), owns_keys);
      seen.begins[row] = span.begin;
      seen.ends[row] = span.end;
    }
    return seen;
  }

  /// Writes a warp's rows, each times its factor.
  template <int Count>
  __device__ __forceinline__ void write(const ResultHeads& out, int tokens, const float (&sums)[Count],
                                        const float (&factors)[2]) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const int token = first_own + own_row(row);
      const int64_t first = out.index(token, head);
      const int width = token < tokens ? out.width : 0;
      float2 pairs[Count / 4];
#pragma unroll
      for (int i = 0; i < Count / 4; ++i)
        pairs[i] = {sums[4 * i + 2 * row] * factors[row], sums[4 * i + 2 * row + 1] * factors[row]};
      if (out.rounded) {
        write_row(static_cast<Bf16*>(out.values) + first, width, pairs);
      } else {
        write_row(static_cast<float*>(out.values) + first, width, pairs);
      }
    }
  }

  int head;
  int first_own;
  int first_met;
  int tiles;  // 0 after the last item
  packed::Span sequences;
};

}  // namespace treadle::cuda::flash
