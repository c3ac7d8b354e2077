#include "treadle/ops/elementwise/complex.h"

#include "treadle/base/format.h"
#include "treadle/core/autograd.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/math.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/shape/arrange.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/shape/creation.h"

namespace treadle {
namespace {

DType part_dtype(DType dtype) { return dtype == DType::c128 ? DType::f64 : DType::f32; }

/// x's bytes as another dtype. `undo` is the reverse.
Tensor viewed_as(const Tensor& x, const TensorSpec& spec, const Shape& strides, Tensor (*undo)(const Tensor&)) {
  const int64_t size = block_bytes(spec.dtype);
  const Tensor all(x.storage(), {{static_cast<int64_t>(x.storage()->size) / size}, spec.dtype});
  const int64_t first = x.count() == 0 ? 0 : static_cast<int64_t>(x.offset()) / size;
  return with_gradient("complex", {.inputs = {x}, .outputs = {all.as_strided(spec.shape, strides, first)}},
                       [undo](const Node&, const std::vector<Tensor>& dy) { return std::vector{undo(dy[0])}; })[0];
}

Tensor part_of(const Tensor& z, int64_t index) { return squeeze(to_pairs(z).slice(-1, index, index + 1), -1); }

Tensor quotient(const Tensor& a, const Tensor& b) {
  // The divisor is scaled first, since the square of its magnitude could overflow.
  const Tensor scale = maximum(abs(real(b)), abs(imaginary(b))).detach();
  const Tensor x = real(b) / scale;
  const Tensor y = imaginary(b) / scale;
  const Tensor squared = x * x + y * y;
  return on_parts(a * make_complex(x, -y), [&](const Tensor& part) { return part / squared / scale; });
}

/// The larger part is found without cancellation, and the smaller from it. So the root of -1 is exactly i.
Tensor square_root(const Tensor& z) {
  const Tensor larger = sqrt(abs(z) / 2 + abs(real(z)) / 2);
  const Tensor smaller = where(equal(larger, 0), 0, imaginary(z) / (2 * larger));
  const Tensor left = make_complex(smaller, larger);
  return where(greater_equal(real(z), 0), make_complex(larger, smaller), where(less(angle(z), 0), -left, left));
}

[[noreturn]] void refuse(std::string_view name, const Tensor& z) {
  fail(ErrorKind::unsupported, "{}: {} is complex. Take its `real`, `imaginary` or `abs` first.", name, to_string(z));
}

}  // namespace

Tensor make_complex(const Operand& real_part, const Operand& imaginary_part) {
  const DType least = promote(tensor_dtype(real_part, imaginary_part), DType::f32);
  const auto [x, y] = promoted("make_complex", real_part, imaginary_part, least);
  if (is_complex(x.dtype())) refuse("make_complex", x);
  const Op op{.name = "make_complex"};
  const Shape shape = broadcast_shape({.op = &op}, x.shape(), y.shape());
  return from_pairs(stack({x.broadcast_to(shape), y.broadcast_to(shape)}, -1));
}

Tensor real(const Tensor& z) { return is_complex(z.dtype()) ? part_of(z, 0) : z; }
Tensor imaginary(const Tensor& z) { return is_complex(z.dtype()) ? part_of(z, 1) : full_like(z, 0); }
Tensor conjugate(const Tensor& z) { return is_complex(z.dtype()) ? make_complex(real(z), -imaginary(z)) : z; }
Tensor angle(const Tensor& z) { return atan2(imaginary(z), real(z)); }

Tensor to_pairs(const Tensor& z) {
  Argument("to_pairs", "z", z).is_defined().is({DType::c64, DType::c128});
  Shape shape = z.shape();
  Shape strides = z.strides();
  for (int64_t& stride : strides) stride *= 2;
  shape.push_back(2);
  strides.push_back(1);
  return viewed_as(z, {shape, part_dtype(z.dtype())}, strides, from_pairs);
}

Tensor from_pairs(const Tensor& pairs) {
  Shape shape = pairs.shape();
  if (!shape.empty()) shape.back() = 2;
  Argument("from_pairs", "pairs", pairs)
      .is_defined()
      .is({DType::f32, DType::f64})
      .has_rank_at_least(1)
      .has_shape(shape);
  const DType dtype = pairs.dtype() == DType::f64 ? DType::c128 : DType::c64;
  const Tensor dense = pairs.is_contiguous() && pairs.offset() % block_bytes(dtype) == 0 ? pairs : copy(pairs);
  shape.pop_back();
  Shape strides(dense.strides().begin(), dense.strides().end() - 1);
  for (int64_t& stride : strides) stride /= 2;
  return viewed_as(dense, {shape, dtype}, strides, to_pairs);
}

Tensor on_parts(const Tensor& x, const std::function<Tensor(const Tensor&)>& function) {
  return is_complex(x.dtype()) ? make_complex(function(real(x)), function(imaginary(x))) : function(x);
}

Tensor complex_cast(const Tensor& x, DType dtype) {
  if (dtype == DType::boolean) return logical_or(real(x), imaginary(x));
  if (!is_complex(dtype)) refuse("cast", x);
  if (is_complex(x.dtype())) return from_pairs(cast(to_pairs(x), part_dtype(dtype)));
  return make_complex(cast(x, part_dtype(dtype)), 0);
}

Tensor complex_unary(Unary function, std::string_view name, const Tensor& z) {
  const Tensor x = real(z);
  const Tensor y = imaginary(z);
  switch (function) {
    case Unary::exp: return make_complex(exp(x) * cos(y), exp(x) * sin(y));
    case Unary::log: return make_complex(log(abs(z)), angle(z));
    case Unary::sqrt: return square_root(z);
    case Unary::sin: return make_complex(sin(x) * cosh(y), cos(x) * sinh(y));
    case Unary::cos: return make_complex(cos(x) * cosh(y), -sin(x) * sinh(y));
    default: refuse(name, z);
  }
}

Tensor complex_binary(Binary function, std::string_view name, const Tensor& a, const Tensor& b) {
  switch (function) {
    case Binary::add: return make_complex(real(a) + real(b), imaginary(a) + imaginary(b));
    case Binary::subtract: return make_complex(real(a) - real(b), imaginary(a) - imaginary(b));
    case Binary::multiply: return complex_product([](const Tensor& x, const Tensor& y) { return x * y; }, a, b);
    case Binary::divide: return quotient(a, b);
    case Binary::equal: return logical_and(equal(real(a), real(b)), equal(imaginary(a), imaginary(b)));
    default: refuse(name, a);
  }
}

Tensor complex_product(Tensor (*multiply)(const Tensor&, const Tensor&), const Tensor& a, const Tensor& b) {
  const Tensor a_real = real(a);
  const Tensor a_imaginary = imaginary(a);
  const Tensor b_real = real(b);
  const Tensor b_imaginary = imaginary(b);
  return make_complex(multiply(a_real, b_real) - multiply(a_imaginary, b_imaginary),
                      multiply(a_real, b_imaginary) + multiply(a_imaginary, b_real));
}

}  // namespace treadle
