#include "treadle/ops/shape/creation.h"

#include <cmath>

#include "treadle/base/format.h"
#include "treadle/core/autograd.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/quant/dtype_kinds.h"

namespace treadle {
namespace {

constexpr double most_values = 0x1p31;  // as many as an i32 index reaches

std::vector<double> progression(double first, double step, int64_t count) {
  std::vector<double> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = first + static_cast<double>(i) * step;
  return values;
}

}  // namespace

Tensor from_doubles(const std::vector<double>& values, const TensorSpec& spec, Backend& backend) {
  // Where they can, the values are narrowed on the host, since a GPU has no f64.
  if (is_float(spec.dtype)) {
    return cast(Tensor::from(std::vector<float>(values.begin(), values.end()), spec.shape, backend), spec.dtype);
  }
  bool whole = computed_in(spec.dtype) == DType::i32;
  for (const double value : values) whole = whole && holds(DType::i32, value);
  if (!whole) return cast(Tensor::from(values, spec.shape, backend), spec.dtype);
  return cast(Tensor::from(std::vector<int32_t>(values.begin(), values.end()), spec.shape, backend), spec.dtype);
}

std::vector<double> to_doubles(const Tensor& x) {
  const NoGradient untaped;
  const auto doubles = [](const auto& values) { return std::vector<double>(values.begin(), values.end()); };
  switch (computed_in(x.dtype())) {
    case DType::f32: return doubles(cast(x, DType::f32).read<float>());
    case DType::i32: return doubles(cast(x, DType::i32).read<int32_t>());
    default: return cast(x, DType::f64).read<double>();
  }
}

double item(const Tensor& x) {
  if (x.count() != 1) fail(ErrorKind::invalid_argument, "item: x is {} but must have one value.", to_string(x));
  return to_doubles(x)[0];
}

Tensor arange(double start, double stop, double step, DType dtype, Backend& backend) {
  const double steps = std::ceil((stop - start) / step);
  if (!std::isfinite(steps) || !std::isfinite(step) || steps >= most_values) {
    fail(ErrorKind::invalid_argument, "arange: from {} to {} in steps of {} must be fewer than 2^31 values.", start,
         stop, step);
  }
  const int64_t count = steps > 0 ? static_cast<int64_t>(steps) : 0;
  return from_doubles(progression(start, step, count), {{count}, dtype}, backend);
}

Tensor linspace(double first, double last, int64_t count, DType dtype, Backend& backend) {
  if (count < 0 || static_cast<double>(count) >= most_values) {
    fail(ErrorKind::invalid_argument, "linspace: the count is {} but must be from 0 to 2^31 - 1.", count);
  }
  std::vector<double> values =
      progression(first, count > 1 ? (last - first) / static_cast<double>(count - 1) : 0, count);
  if (count > 1) values.back() = last;
  for (double& value : values) value = is_integer(dtype) ? std::floor(value) : value;
  return from_doubles(values, {{count}, dtype}, backend);
}

}  // namespace treadle
