#pragma once

#include "treadle/ops/inference/sample.h"

namespace treadle {

/// The distribution (f32 [rows, vocabulary]) from which `sample` draws under the same controls, whose draws are not
/// used. A greedy row has all of it on one token, and a row that is not finite is all 0.
/// Op "token_probabilities": inputs (logits, temperature, top_k, top_p, min_p).
Tensor token_probabilities(const Tensor& logits, const SamplingControls& controls);

}  // namespace treadle
