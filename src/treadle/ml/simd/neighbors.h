// The product in f32 that rules most points out as neighbours.
#pragma once

#include "treadle/ml/routines.h"
#include "treadle/ml/simd/doubles.h"

namespace treadle::cpu::TREADLE_SET::estimators {

inline int64_t next_near_group(const ml::PanelScan& scan, int64_t row) {
  constexpr int64_t group = ml::PanelScan::group;
  constexpr int64_t panel = 2 * lanes;
  const float* norms = scan.points + scan.width * panel;
  for (; row < scan.rows; row += group) {
    Floats sums[group][2];
    TREADLE_UNROLL
    for (int q = 0; q < group; ++q) {
      sums[q][0] = load<Floats>(norms);
      sums[q][1] = load<Floats>(norms + lanes);
    }
    const float* queries = scan.queries + row * scan.width;
    for (const float* points = scan.points; points != norms; points += panel, queries += group) {
      TREADLE_UNROLL
      for (int q = 0; q < group; ++q) {
        sums[q][0] = fused(load<Floats>(points), repeat(queries[q]), sums[q][0]);
        sums[q][1] = fused(load<Floats>(points + lanes), repeat(queries[q]), sums[q][1]);
      }
    }
    Ints within{};
    TREADLE_UNROLL
    for (int q = 0; q < group; ++q) within |= smaller(sums[q][0], sums[q][1]) <= scan.limits[row + q];
    if (fold<int32_t>(within, [](auto a, auto b) { return a | b; }) == 0) continue;
    TREADLE_UNROLL
    for (int i = 0; i < 2 * group; ++i) store(scan.bounds + i * lanes, sums[i / 2][i % 2]);
    break;
  }
  return row;
}

}  // namespace treadle::cpu::TREADLE_SET::estimators
