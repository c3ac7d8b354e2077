#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

struct DropoutAttributes {
  double rate = 0.5;  // below 1
  uint64_t seed = 0;
  int32_t layer = 0;  // tells apart the uses of one seed in one step
};

/// Makes each f32 value 0 with probability `rate`, and divides the others by 1 - rate. `step` is i32 [1], such as an
/// optimizer's `step_counter`; an undefined one, for inference, returns x. Value i takes word i % 4 of Philox's block
/// (i / 4, layer, step, 0) under the seed, so a replay, a recomputation and a resumed run all drop the same values.
/// Op "dropout": inputs (x, step), attributes DropoutAttributes.
Tensor dropout(const Tensor& x, const Tensor& step, const DropoutAttributes& attributes);

}  // namespace treadle
