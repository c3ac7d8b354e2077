#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// How much each channel of x (f32 [tokens, width]) matters: the sum of its squares, each times its token's weight
/// (f32 [tokens]; ones where absent). The result is f32 [width].
/// Op "channel_scores": inputs (x, optional weights).
Tensor channel_scores(const Tensor& x, const Tensor& weights = {});

}  // namespace treadle
