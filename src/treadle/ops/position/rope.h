#pragma once

#include "treadle/core/op.h"

namespace treadle {

struct RopeAttributes {
  bool interleaved = false;  // pairs are (2i, 2i + 1), not (i, i + pairs)
  float scale = 1;           // of the cosine and the sine
};

/// Turns pair i of the first 2 * pairs values of each head by the f32 angle position * frequencies[i].
/// Op "rope": inputs (x f32 [tokens, heads, width], positions i32 [tokens], frequencies f32 [pairs]).
Tensor rope(const Tensor& x, const Tensor& positions, const Tensor& frequencies, const RopeAttributes& attributes = {});

/// For an op that holds a rope: checks x, and the positions at `index` with the frequencies after them.
void check_rope(const Node& node, const Tensor& x, size_t index);

}  // namespace treadle
