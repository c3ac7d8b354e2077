#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

struct Acceptance {
  Tensor probabilities;  // min(1, p / q), or 1 where q is at most 1e-10
  Tensor residual;       // max(0, p - q)
};

/// For a draft's probabilities q and its target's p, which are f32 and of one shape.
/// Op "acceptance_probabilities": inputs (q, p).
Acceptance acceptance_probabilities(const Tensor& q, const Tensor& p);

}  // namespace treadle
