// Functions of two operands of one dtype, which broadcast as in NumPy.
// Each is an op with its Binary's name: inputs (a, b), attributes Binary.
#pragma once

#include "treadle/ops/elementwise/operand.h"

namespace treadle {

enum class Binary {
  add,
  subtract,
  multiply,
  maximum,
  minimum,
  divide,
  floor_divide,
  remainder,
  equal,
  less,
  less_equal,
  logical_and,
  logical_or,
};

/// f32 or i32, which wraps around. A NaN in either operand is the maximum and the minimum.
Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
Tensor operator-(const Tensor& x);
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);

/// f32.
Tensor operator/(const Operand& a, const Operand& b);

/// i32. The quotient is rounded down, so the remainder has the sign of b. Division by zero is an error.
Tensor floor_divide(const Operand& a, const Operand& b);
Tensor remainder(const Operand& a, const Operand& b);

/// From f32 or i32 to boolean.
Tensor equal(const Operand& a, const Operand& b);
Tensor less(const Operand& a, const Operand& b);
Tensor less_equal(const Operand& a, const Operand& b);
inline Tensor greater(const Operand& a, const Operand& b) { return less(b, a); }
inline Tensor greater_equal(const Operand& a, const Operand& b) { return less_equal(b, a); }

/// boolean.
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);

}  // namespace treadle
