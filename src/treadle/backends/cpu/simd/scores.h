// The softmax of packed attention and its gradient. A lane is a query, so nothing is summed across lanes.
#pragma once

#include "treadle/backends/cpu/simd/row_gradients.h"

namespace treadle::cpu::TREADLE_SET {

/// Scaled and capped.
TREADLE_INLINE Floats score_of(const ScoreBlock& block, int key, int query) {
  const Floats scaled = load<Floats>(block.products + key * block_queries + query) * block.scale;
  return block.soft_cap > 0 ? capped(scaled, block.soft_cap) : scaled;
}

/// Less the slope's share, and minus infinity where the query does not see the key.
TREADLE_INLINE Floats masked(const ScoreBlock& block, Floats scores, int key, int query) {
  const int32_t first = block.offset + query - key;
  const Ints offsets = lane_numbers() + first;
  if (block.slope != 0) scores -= to_floats(larger(offsets, -offsets)) * block.slope;
  if (first >= block.least_offset && first + lanes - 1 <= block.most_offset) return scores;
  const Ints visible = (offsets >= block.least_offset) & (offsets <= block.most_offset);
  return visible ? scores : repeat(-__builtin_inff());
}

inline void weigh_scores(const ScoreBlock& given, float* maxima, float* totals, float* weighted, int64_t width) {
  const ScoreBlock block = given;  // which no store can change
  for (int query = 0; query < block_queries; query += lanes) {
    const auto before = load<Floats>(maxima + query);
    Floats greatest = before;
    float* column = block.products + query;
    for (int key = 0; key < block.keys; ++key) {
      const Floats scores = masked(block, score_of(block, key, query), key, query);
      store(column + key * block_queries, scores);
      greatest = larger(scores, greatest);
    }
    const Floats kept = exponential(before - greatest);
    Floats total = load<Floats>(totals + query) * kept;
    for (int key = 0; key < block.keys; ++key) {
      const Floats weights = exponential(load<Floats>(column + key * block_queries) - greatest);
      store(column + key * block_queries, weights);
      total += weights;
    }
    store(maxima + query, greatest);
    store(totals + query, total);
    for (int64_t at = query; at < width * block_queries; at += block_queries)
      store(weighted + at, load<Floats>(weighted + at) * kept);
  }
}

inline void differentiate_scores(const ScoreBlock& given, const float* log_totals, const float* agreements,
                                 float* gradients) {
  const ScoreBlock block = given;
  for (int query = 0; query < block_queries; query += lanes) {
    const auto log_total = load<Floats>(log_totals + query);
    const auto agreement = load<Floats>(agreements + query);
    for (int key = 0; key < block.keys; ++key) {
      const int at = key * block_queries + query;
      const Floats scores = score_of(block, key, query);
      const Floats weights = exponential(masked(block, scores, key, query) - log_total);
      Floats gradient = weights * (load<Floats>(gradients + at) - agreement) * block.scale;
      if (block.soft_cap > 0) gradient *= cap_slope(scores, block.soft_cap);
      store(block.products + at, weights);
      store(gradients + at, gradient);
    }
  }
}

}  // namespace treadle::cpu::TREADLE_SET
