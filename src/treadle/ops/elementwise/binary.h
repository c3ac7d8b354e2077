// Functions of two operands, which broadcast and promote as in NumPy; see docs/numerics.md.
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

/// Integers wrap around. A NaN in either operand is the maximum and the minimum.
Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
Tensor operator-(const Tensor& x);
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);

/// Integers give f64.
Tensor operator/(const Operand& a, const Operand& b);

/// The quotient is rounded down, so the remainder has the sign of b. Dividing an integer by zero is an error.
Tensor floor_divide(const Operand& a, const Operand& b);
Tensor remainder(const Operand& a, const Operand& b);

/// The result is boolean.
Tensor equal(const Operand& a, const Operand& b);
Tensor less(const Operand& a, const Operand& b);
Tensor less_equal(const Operand& a, const Operand& b);
inline Tensor greater(const Operand& a, const Operand& b) { return less(b, a); }
inline Tensor greater_equal(const Operand& a, const Operand& b) { return less_equal(b, a); }

/// Any value but 0 is true.
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);

}  // namespace treadle
