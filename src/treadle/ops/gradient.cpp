#include "treadle/ops/gradient.h"

#include <algorithm>
#include <limits>

#include "treadle/base/format.h"
#include "treadle/core/tape.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/training/accumulate.h"

namespace treadle {
namespace {

Tensor reduce_to(const Tensor& gradient, const TensorSpec& spec) {
  const Tensor summed = sum_to(gradient, spec.shape);
  return summed.dtype() == spec.dtype ? summed : cast(summed, spec.dtype);
}

/// Where each value of a view lies, in row-major order.
std::vector<int32_t> places_of(const Shape& shape, const Shape& strides, int64_t first) {
  int64_t last = first;
  for (size_t i = 0; i < shape.size(); ++i) last += (shape[i] - 1) * strides[i];
  if (last >= std::numeric_limits<int32_t>::max()) {
    fail(ErrorKind::limit, "as_strided: a view that reaches value {} is too large for a gradient.", last);
  }
  std::vector<int32_t> places(element_count(shape), static_cast<int32_t>(first));
  int64_t filled = 1;
  for (size_t i = shape.size(); i > 0; filled *= shape[--i]) {
    const auto stride = static_cast<int32_t>(strides[i - 1]);
    for (int64_t at = filled; at < filled * shape[i - 1]; ++at) places[at] = places[at - filled] + stride;
  }
  return places;
}

// The gradient is summed for each place in memory. Values of the source that share a place share its sum.
Tensor undo_strides(const Tensor& gradient, const Shape& view_strides, int64_t first, const Shape& shape,
                    const Shape& strides) {
  Backend& backend = gradient.backend();
  if (gradient.count() == 0) return fresh_zeros({shape, gradient.dtype()}, backend);
  const std::vector<int32_t> read = places_of(gradient.shape(), view_strides, first);
  const std::vector<int32_t> own = places_of(shape, strides, 0);
  std::vector<float> sharers(std::max(read.back(), own.empty() ? 0 : own.back()) + 1);
  for (const int32_t place : own) ++sharers[place];
  if (std::ranges::any_of(read, [&](int32_t place) { return sharers[place] == 0; })) {
    fail(ErrorKind::invalid_argument,
         "as_strided: the view has values from outside its source, of shape {}, which can have no gradient. Take the "
         "view of the whole tensor.",
         to_string(shape));
  }
  const Shape span = {std::ssize(sharers)};
  const Tensor sums = fresh_zeros({span, gradient.dtype()}, backend);
  put_along(sums, Tensor::from(read, {gradient.count()}, backend), contiguous(gradient).reshape({-1}), Combine::add);
  if (std::ranges::max(sharers) == 1) return sums.as_strided(shape, strides);
  return sums.as_strided(shape, strides) /
         cast(Tensor::from(sharers, span, backend), sums.dtype()).as_strided(shape, strides);
}

constexpr tape::Arithmetic arithmetic = {.add = [](const Tensor& a, const Tensor& b) { return a + b; },
                                         .copy = copy,
                                         .concatenate = concatenate,
                                         .reduce_to = reduce_to,
                                         .accumulate = accumulate,
                                         .clear = clear_sum,
                                         .undo_strides = undo_strides};
[[maybe_unused]] const bool lent = tape::lend_arithmetic(arithmetic);

}  // namespace

Tensor sum_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const int added = x.rank() - static_cast<int>(shape.size());
  Tensor total = x;
  for (int i = 0; i < x.rank(); ++i) {
    if (x.size(i) != 1 && (i < added || shape[i - added] == 1)) total = sum(total, i);
  }
  return contiguous(total).reshape(shape);
}

Tensor fresh_zeros(const TensorSpec& spec, Backend& backend) { return copy(tape::zeros_view(spec, backend)); }

}  // namespace treadle
