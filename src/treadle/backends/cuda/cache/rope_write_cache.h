#pragma once

#include "treadle/backends/cuda/kernel.h"
#include "treadle/ops/position/rope.h"

namespace treadle::cuda {

/// The operands of `rope_write_cache`, all dense. Any of RoPE, the query and the cache may be absent.
struct TurnAndWrite {
  Tensor query, key, value, positions, frequencies, slots, keys, values;
  Tensor turned;  // room for the query
  RopeAttributes rope;
  /// Optional. The queries of a sequence with more than `most_tokens` are left out.
  Tensor starts;
  int most_tokens = 0;
};

void add_turn_and_write(const TurnAndWrite& operands, Kernel& kernel);

}  // namespace treadle::cuda
