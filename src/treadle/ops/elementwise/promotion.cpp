#include "treadle/ops/elementwise/promotion.h"

#include <cmath>

#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {

Tensor converted(const Tensor& x, DType dtype) {
  return !x.defined() || x.dtype() == dtype || is_quantized(x.dtype()) ? x : cast(x, dtype);
}

Tensor narrowed(const Tensor& x, DType dtype) {
  if (!is_integer(x.dtype()) || !is_integer(dtype) || block_bytes(dtype) >= block_bytes(x.dtype()))
    return converted(x, dtype);
  const double range = std::ldexp(1.0, static_cast<int>(8 * block_bytes(dtype)));
  const double least = dtype == DType::u8 ? 0 : -range / 2;
  return cast(remainder(x - least, range) + least, dtype);
}

DType tensor_dtype(const Operand& a, const Operand& b) { return (a.tensor().defined() ? a : b).tensor().dtype(); }

std::pair<Tensor, Tensor> promoted(std::string_view op, const Operand& a, const Operand& b, DType least,
                                   const Tensor& neighbour) {
  const Tensor& known = neighbour.defined() ? neighbour : (a.tensor().defined() ? a : b).tensor();
  const Tensor first = a.resolve(op, least, known);
  const Tensor second = b.resolve(op, least, known);
  if (!first.defined() || !second.defined()) return {first, second};
  const DType dtype = promote(promote(first.dtype(), second.dtype()), least);
  return {converted(first, dtype), converted(second, dtype)};
}

}  // namespace treadle
