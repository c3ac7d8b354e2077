#include "treadle/ops/spectral/fft.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/complex.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/shape/arrange.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is(DType::f64).has_rank_at_least(2).is_contiguous();
  Shape shape = x.shape();
  shape.back() = 2;
  input(node, 0, "x").has_shape(shape);
  return {{shape, DType::f64}};
}

// The adjoint is the transform in the other direction.
std::vector<Tensor> gradient(const Node& node, const std::vector<Tensor>& dy) {
  const auto [inverse, scale] = node.get<FftAttributes>();
  return dispatch(*node.op, dy, FftAttributes{.inverse = !inverse, .scale = scale});
}

const Op& fft_op = register_op({.name = "fft", .infer = infer, .gradient = gradient});

int64_t checked_length(std::string_view name, const Tensor& x, int64_t length) {
  if (length < 1)
    fail(ErrorKind::invalid_argument, "{}: the length for {} is {} but must be at least 1.", name, to_string(x),
         length);
  return length;
}

Tensor resized(const Tensor& x, int dimension, int64_t length) {
  if (length <= x.size(dimension)) return x.slice(dimension, 0, length);
  Shape added = x.shape();
  added[x.axis(dimension)] = length - x.size(dimension);
  return concatenate({x, scalar(0, x.dtype(), x.backend()).broadcast_to(added)}, dimension);
}

/// In c128.
Tensor transform(const Tensor& x, const FftOptions& options, bool inverse) {
  const int dimension = options.dimension;
  const int64_t length = checked_length(inverse ? "ifft" : "fft", x, options.length.value_or(x.size(dimension)));
  double scale = 1 / static_cast<double>(length);
  if (options.scaling == FftScaling::orthonormal) scale = std::sqrt(scale);
  if (options.scaling == (inverse ? FftScaling::forward : FftScaling::backward)) scale = 1;
  const Tensor lines = cast(resized(x, dimension, length).transpose(dimension, -1), DType::c128);
  return from_pairs(dispatch(fft_op, {to_pairs(lines)}, FftAttributes{inverse, scale})[0]).transpose(dimension, -1);
}

Tensor transform_real(const Tensor& x, const FftOptions& options) {
  if (is_complex(x.dtype()))
    fail(ErrorKind::invalid_argument, "rfft: x is {} but must be real. Use fft.", to_string(x));
  const Tensor all = transform(x, options, false);
  return all.slice(options.dimension, 0, all.size(options.dimension) / 2 + 1);
}

Tensor restore_real(const Tensor& x, const FftOptions& options) {
  const int dimension = options.dimension;
  const int64_t length = checked_length("irfft", x, options.length.value_or(2 * (x.size(dimension) - 1)));
  const Tensor half = resized(x, dimension, length / 2 + 1);
  const Tensor mirrored = conjugate(flip(half.slice(dimension, 1, (length + 1) / 2), dimension));
  return real(transform(concatenate({half, mirrored}, dimension), {length, dimension, options.scaling}, true));
}

/// A result in the precision that x asks for.
Tensor rounded_for(const Tensor& x, const Tensor& result) {
  const bool single = is_float(x.dtype()) || x.dtype() == DType::c64;
  return cast(result, !single ? result.dtype() : is_complex(result.dtype()) ? DType::c64 : DType::f32);
}

FftOptions down(const Fft2Options& options) { return {options.rows, -2, options.scaling}; }
FftOptions across(const Fft2Options& options) { return {options.columns, -1, options.scaling}; }

}  // namespace

Tensor fft(const Tensor& x, const FftOptions& options) { return rounded_for(x, transform(x, options, false)); }
Tensor ifft(const Tensor& x, const FftOptions& options) { return rounded_for(x, transform(x, options, true)); }
Tensor rfft(const Tensor& x, const FftOptions& options) { return rounded_for(x, transform_real(x, options)); }
Tensor irfft(const Tensor& x, const FftOptions& options) { return rounded_for(x, restore_real(x, options)); }

Tensor fft2(const Tensor& x, const Fft2Options& options) {
  return rounded_for(x, transform(transform(x, across(options), false), down(options), false));
}

Tensor ifft2(const Tensor& x, const Fft2Options& options) {
  return rounded_for(x, transform(transform(x, across(options), true), down(options), true));
}

Tensor rfft2(const Tensor& x, const Fft2Options& options) {
  return rounded_for(x, transform(transform_real(x, across(options)), down(options), false));
}

Tensor irfft2(const Tensor& x, const Fft2Options& options) {
  return rounded_for(x, restore_real(transform(x, down(options), true), across(options)));
}

Tensor fft_frequencies(int64_t length, double spacing, Backend& backend) {
  const int64_t negatives = length / 2;
  const Tensor cycles = roll(arange(length, backend) - static_cast<double>(negatives), -negatives, 0);
  return cycles / (static_cast<double>(length) * spacing);
}

}  // namespace treadle
