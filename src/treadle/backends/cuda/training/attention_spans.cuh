// Which tokens of packed sequences see each other.
#pragma once

#include "treadle/backends/cuda/training/attention_problem.h"
#include "treadle/backends/cuda/training/bf16.cuh"

namespace treadle::cuda::packed {

inline constexpr float log2_of_e = 1.442695041f;

struct Span {
  int begin;
  int end;
};

/// Of the `candidates`, the one that has this token.
__device__ __forceinline__ int sequence_of(const PackedProblem& problem, int token, Span candidates) {
  while (candidates.end - candidates.begin > 1) {
    const int middle = (candidates.begin + candidates.end) / 2;
    candidates = problem.starts[middle] <= token ? Span{middle, candidates.end} : Span{candidates.begin, middle};
  }
  return candidates.begin;
}

/// The keys that a query sees, or the queries that see a key. Both ends rise with the token. Whatever the starts are,
/// it lies within the tokens.
__device__ __forceinline__ Span span_of(const PackedProblem& problem, int token, int sequence, bool is_key) {
  const int begin = max(max(0, token - problem.window + 1), min(token, problem.starts[sequence]));
  const int end = min(min(problem.tokens, token + problem.window), max(token + 1, problem.starts[sequence + 1]));
  return {problem.causal && is_key ? token : begin, problem.causal && !is_key ? token + 1 : end};
}

__device__ inline Span span_of(const PackedProblem& problem, int token, bool is_key) {
  return span_of(problem, token, sequence_of(problem, token, {0, problem.sequences}), is_key);
}

/// So many threads call it.
__device__ inline void check_starts(const PackedProblem& problem, int thread, int count) {
  for (int i = thread; i < problem.sequences; i += count) {
    const int32_t begin = problem.starts[i];
    const int32_t end = problem.starts[i + 1];
    if (begin > end || (i == 0 && begin != 0) || (i == problem.sequences - 1 && end != problem.tokens))
      report(problem.bad_starts, i, problem.tokens);
  }
}

__device__ __forceinline__ float2* statistics_of(const PackedGradients& gradients, int head) {
  return reinterpret_cast<float2*>(gradients.statistics) + int64_t{head} * gradients.padded_tokens;
}

}  // namespace treadle::cuda::packed
