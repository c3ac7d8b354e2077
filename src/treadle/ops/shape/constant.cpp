#include "treadle/ops/shape/constant.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "treadle/base/format.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {

bool holds(DType dtype, double value) {
  using Limits = std::numeric_limits<int32_t>;
  if (dtype != DType::i32) return dtype == DType::f32;
  return value >= Limits::min() && value <= Limits::max() && value == std::trunc(value);
}

Tensor scalar(double value, DType dtype, Backend& backend) {
  if (!holds(dtype, value)) {
    fail(ErrorKind::invalid_argument, "scalar: {} cannot be a constant of {}. Make it f32 and cast that.", value,
         name(dtype));
  }
  if (dtype == DType::i32) return Tensor::from<int32_t>({static_cast<int32_t>(value)}, {}, backend);
  return Tensor::from<float>({static_cast<float>(value)}, {}, backend);
}

Tensor arange(int64_t count, Backend& backend) {
  if (count < 0 || count > std::numeric_limits<int32_t>::max()) {
    fail(ErrorKind::invalid_argument, "arange: the count is {} but must be from 0 to 2^31 - 1.", count);
  }
  std::vector<int32_t> values(count);
  std::iota(values.begin(), values.end(), 0);
  return Tensor::from(values, {count}, backend);
}

Tensor full(const TensorSpec& spec, double value, Backend& backend) {
  return copy(scalar(value, spec.dtype, backend).broadcast_to(spec.shape));
}

}  // namespace treadle
