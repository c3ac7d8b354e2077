#include "treadle/ops/elementwise/operand.h"

#include "treadle/base/format.h"
#include "treadle/ops/shape/constant.h"

namespace treadle {

Tensor Operand::resolve(std::string_view op, DType dtype, const Tensor& neighbour) const {
  if (!number_) return tensor_;
  if (!neighbour.defined()) fail(ErrorKind::invalid_argument, "{}: a number needs a defined tensor beside it.", op);
  if (!holds(dtype, *number_)) {
    fail(ErrorKind::invalid_argument, "{}: the number {} cannot be combined with {} values. Cast the tensor to f32.",
         op, *number_, name(dtype));
  }
  return scalar(*number_, dtype, neighbour.backend());
}

}  // namespace treadle
