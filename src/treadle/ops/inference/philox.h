#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

struct RandomBlocks {
  Tensor words;    // i32 [count, 4]: the generator's bits
  Tensor uniform;  // f32 [count, 4]: the top 24 bits of each word, times 2^-24, so from 0 up to but without 1
};

/// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3") of counters (i32 [count, 4]) under keys
/// (i32 [count, 2]). Nothing is rounded, so every backend gives the same values.
/// Op "philox": inputs (keys, counters).
RandomBlocks philox(const Tensor& keys, const Tensor& counters);

}  // namespace treadle
