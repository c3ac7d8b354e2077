#pragma once

#include <limits>

#include "treadle/core/tensor.h"

namespace treadle {

/// What a token that is not allowed gets. It is finite, because `sample` refuses a row that is not.
inline constexpr float masked_logit = std::numeric_limits<float>::lowest();

/// A copy of logits (f32 [rows, vocabulary]) in which a token keeps its logit only if bit id % 32 of word id / 32 of
/// its row of masks (i32 [rows, words]) is set. The masks may have bits to spare.
/// Op "mask_logits": inputs (logits, masks).
Tensor mask_logits(const Tensor& logits, const Tensor& masks);

}  // namespace treadle
