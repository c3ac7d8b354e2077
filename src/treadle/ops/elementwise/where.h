#pragma once

#include "treadle/ops/elementwise/operand.h"

namespace treadle {

/// `a` where the boolean condition holds and `b` elsewhere. All three broadcast. The operands are promoted to
/// one dtype; two numbers give f32.
/// Op "where": inputs (condition, a, b).
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

}  // namespace treadle
