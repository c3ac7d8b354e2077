#include "treadle/ops/shape/constant.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "treadle/base/format.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/quant/codec.h"
#include "treadle/quant/dtype_kinds.h"

namespace treadle {

bool holds(DType dtype, double value) {
  if (dtype == DType::boolean) return value == 0 || value == 1;
  if (!is_integer(dtype)) return !is_quantized(dtype);
  const double range = std::ldexp(1.0, static_cast<int>(8 * block_bytes(dtype)));
  const double least = dtype == DType::u8 ? 0 : -range / 2;
  return value >= least && value < least + range && value == std::trunc(value);
}

Tensor scalar(double value, DType dtype, Backend& backend) {
  if (!holds(dtype, value)) {
    fail(ErrorKind::invalid_argument, "scalar: {} cannot be a constant of {}. Make it f32 and cast that.", value,
         name(dtype));
  }
  std::array<std::byte, 16> bytes{};  // little-endian, so a narrow integer is the start of a wide one
  const auto store = [&](auto number) { std::memcpy(bytes.data(), &number, sizeof number); };
  if (dtype == DType::f64 || dtype == DType::c128) {
    store(value);
  } else if (dtype == DType::f32 || dtype == DType::c64) {
    store(static_cast<float>(value));
  } else if (is_float(dtype)) {
    store((dtype == DType::f16 ? quant::to_f16 : quant::to_bf16)(static_cast<float>(value)));
  } else {
    store(static_cast<int64_t>(value));
  }
  Tensor tensor = Tensor::zeros({{}, dtype}, backend);
  tensor.write_bytes(std::span(bytes).first(block_bytes(dtype)));
  return tensor;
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
