#include "treadle/ops/elementwise/operand.h"

#include <cmath>

#include "treadle/base/format.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/quant/dtype_kinds.h"

namespace treadle {

Tensor Operand::resolve(std::string_view op, DType dtype, const Tensor& neighbour) const {
  if (!number_) return tensor_;
  if (!neighbour.defined()) fail(ErrorKind::invalid_argument, "{}: a number needs a defined tensor beside it.", op);
  if (is_quantized(dtype)) dtype = DType::f32;  // the op refuses the tensor
  if (dtype == DType::boolean) dtype = DType::i64;
  if (!std::isfinite(*number_) || *number_ != std::trunc(*number_)) dtype = fractional(dtype);
  if (!holds(dtype, *number_)) {
    fail(ErrorKind::invalid_argument, "{}: the number {} does not fit in {}. Cast the tensor to a wider dtype.", op,
         *number_, name(dtype));
  }
  return scalar(*number_, dtype, neighbour.backend());
}

}  // namespace treadle
