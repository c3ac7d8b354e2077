// The functions of single values that models do not need. Integers give f64, unless the result is always whole.
#pragma once

#include "treadle/ops/elementwise/operand.h"

namespace treadle {

/// Each is an op of its own name: inputs (x), or from `power` on (a, b), in f32 or f64; attributes Math. `power` takes
/// i64 too.
enum class Math {
  abs,
  floor,
  ceil,
  round,
  trunc,
  expm1,
  log1p,
  log2,
  log10,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  power,
  atan2,
  hypot,
};

/// The magnitude, of a complex number too.
Tensor abs(const Tensor& x);
/// -1, 0, 1 or NaN.
Tensor sign(const Tensor& x);
Tensor square(const Tensor& x);
Tensor clip(const Tensor& x, const Operand& low, const Operand& high);

Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
/// Halves go to the even neighbour.
Tensor round(const Tensor& x);
Tensor trunc(const Tensor& x);

Tensor expm1(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);

/// Integers stay integers, which wrap around and have no negative powers.
Tensor power(const Operand& base, const Operand& exponent);
Tensor atan2(const Operand& y, const Operand& x);
Tensor hypot(const Operand& a, const Operand& b);

// These give booleans.
Tensor not_equal(const Operand& a, const Operand& b);
Tensor logical_not(const Tensor& x);
Tensor logical_xor(const Tensor& a, const Tensor& b);
Tensor is_nan(const Tensor& x);
Tensor is_infinite(const Tensor& x);
Tensor is_finite(const Tensor& x);
/// Whether |a - b| <= absolute + relative * |b|. Equal infinities are close, and NaN never is.
Tensor is_close(const Tensor& a, const Tensor& b, double relative = 1e-5, double absolute = 1e-8);

}  // namespace treadle
