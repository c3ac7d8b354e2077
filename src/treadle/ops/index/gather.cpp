#include "treadle/ops/index/gather.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/complex.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/shape/arrange.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

Tensor as_indices(std::string_view name, const Tensor& indices) {
  Argument(name, "indices", indices).is_defined().is({DType::i32, DType::i64, DType::i16, DType::i8, DType::u8});
  return converted(indices, DType::i32);
}

/// An index that is out of range stays as it is, for the kernel's message.
Tensor from_start(std::string_view name, const Tensor& indices, int64_t size) {
  const Tensor given = as_indices(name, indices);
  const Tensor shifted = given + static_cast<double>(size);
  return where(logical_and(less(given, 0), greater_equal(shifted, 0)), shifted, given);
}

/// x with `dimension` last, and its other dimensions broadcast against those of `other`.
Tensor lines_beside(std::string_view name, const Tensor& x, const Tensor& other, int dimension) {
  Shape shape = x.shape();
  bool fits = x.rank() == other.rank();
  for (int i = 0; fits && i < x.rank(); ++i) {
    if (i == x.axis(dimension)) continue;
    if (shape[i] == 1) shape[i] = other.size(i);
    fits = other.size(i) == shape[i] || other.size(i) == 1;
  }
  if (!fits) {
    fail(ErrorKind::invalid_argument, "{}: {} and {} must have one rank, and broadcast but for dimension {}.", name,
         to_string(x), to_string(other), dimension);
  }
  return x.broadcast_to(shape).transpose(dimension, -1);
}

}  // namespace

Tensor take(const Tensor& x, const Tensor& indices, int dimension) {
  const int axis = x.axis(dimension);
  const Tensor places = from_start("take", indices, x.size(axis));
  return on_parts(x, [&](const Tensor& part) {
    Tensor taken = take(move_dimension(part, axis, 0), places);
    for (int i = 0; i < axis; ++i) taken = move_dimension(taken, places.rank() + i, i);
    return contiguous(taken);
  });
}

Tensor gather(const Tensor& x, const Tensor& indices, int dimension) {
  const Tensor places = lines_beside("gather", from_start("gather", indices, x.size(dimension)), x, dimension);
  return contiguous(take_along(lines_beside("gather", x, indices, dimension), places).transpose(dimension, -1));
}

Tensor scatter(const Tensor& x, const Tensor& indices, const Operand& values, int dimension, Combine combine) {
  const Tensor given = values.resolve("scatter", x.dtype(), x);
  const DType dtype = x.dtype();
  if (!given.defined() || (fractional(dtype) != dtype && fractional(given.dtype()) == given.dtype())) {
    fail(ErrorKind::invalid_argument, "scatter: the values are {} but x is {}. Cast one to the other's dtype.",
         to_string(given), to_string(x));
  }
  if (is_complex(dtype)) {
    return make_complex(scatter(real(x), indices, real(given), dimension, combine),
                        scatter(imaginary(x), indices, imaginary(given), dimension, combine));
  }
  const Tensor places = lines_beside("scatter", from_start("scatter", indices, x.size(dimension)), x, dimension);
  const Tensor spread = widened(converted(given, dtype)).broadcast_to(places.transpose(dimension, -1).shape());
  Tensor target = copy(widened(x).transpose(dimension, -1));
  put_along(target, places, spread.transpose(dimension, -1), combine);
  return contiguous(narrowed(target.transpose(dimension, -1), dtype));
}

Tensor bincount(const Tensor& x, int64_t size) {
  const Tensor places = flatten(as_indices("bincount", x));
  const Tensor counts = full({{size}, DType::i32}, 0, x.backend());
  put_along(counts, places, scalar(1, DType::i32, x.backend()), Combine::add);
  return counts;
}

}  // namespace treadle
