// Flash attention over packed sequences, in bf16. A block owns 64 tokens of one head, wherever sequences begin, and
// meets the tokens that they see a tile at a time. Nothing is summed across blocks, so results do not vary.
#pragma once

#include "treadle/backends/cuda/training/bf16.h"

namespace treadle::cuda {

inline constexpr int own_tokens = 64;

/// [tokens, heads, width]. Each head starts at a multiple of 16 bytes, and has zeros up to the next.
struct RoundedHeads {
  const Bf16* values = nullptr;
  int heads = 0;
  int width = 0;
  int64_t token_step = 0;
  int64_t head_step = 0;
};

/// [tokens, heads, width] in f32 or bf16, and contiguous. In bf16, `width` is a multiple of 8.
struct ResultHeads {
  void* values = nullptr;
  bool rounded = false;
  int heads = 0;
  int width = 0;

  constexpr int64_t index(int token, int head) const { return (int64_t{token} * heads + head) * width; }
};

struct PackedProblem {
  RoundedHeads query;
  RoundedHeads key;
  RoundedHeads value;
  int tokens = 0;
  const int32_t* starts = nullptr;
  int sequences = 0;
  int window = 0;  // the tokens, where there is none
  bool causal = true;
  float scale = 1;
  float cap = 0;
  const float* sinks = nullptr;
  const float* slopes = nullptr;
  ResultHeads result;
  float* log_totals = nullptr;
  Fault bad_starts;
};

struct PackedGradients {
  RoundedHeads given;
  /// Scratch [heads, padded_tokens, 2]: each log total in base 2, and the result's product with `given`.
  float* statistics = nullptr;
  int padded_tokens = 0;  // whole blocks of any kernel
  ResultHeads of_query;
  ResultHeads of_key;
  ResultHeads of_value;
};

/// Comes before `differentiate_packed`.
void write_statistics(const PackedProblem& problem, const PackedGradients& gradients, const Stream& stream);

/// `width` is 64, 128 or 256, and no less than any head's.
void attend_packed(const PackedProblem& problem, int width, const Stream& stream);
void differentiate_packed(const PackedProblem& problem, const PackedGradients& gradients, int width,
                          const Stream& stream);

/// The tokens of a tile, which are fewer where more sums take the registers.
constexpr int met_tokens(int width, bool backward) { return width * (backward ? 2 : 1) > 128 ? 32 : 64; }

/// A block's own tiles, and two stages of the two that it meets, with their statistics.
constexpr int packed_shared_bytes(int width, bool backward) {
  const int met = met_tokens(width, backward);
  return ((backward ? 2 : 1) * own_tokens + 4 * met) * (width + 8) * 2 + (backward ? 2 * met * 8 : 0);
}

}  // namespace treadle::cuda
