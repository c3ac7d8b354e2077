#include "treadle/ops/reduce/aggregate.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/ops/elementwise/complex.h"
#include "treadle/ops/elementwise/math.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/reduce/cumulative.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

/// Values in the opposite order. It is its own inverse, and no integer overflows.
Tensor reversed(const Tensor& x) { return is_integer(x.dtype()) ? -1 - x : -x; }

Tensor reversed_choices(std::string_view name, const Tensor& x, int dimension) {
  if (x.size(dimension) == 0 || is_complex(x.dtype())) {
    fail(ErrorKind::invalid_argument, "{}: x is {}, which has no {}values along dimension {}.", name, to_string(x),
         is_complex(x.dtype()) ? "ordered " : "", dimension);
  }
  return reversed(widened(x));
}

Tensor count_true(const Tensor& x, int dimension) {
  return sum(cast(converted(x, DType::boolean), DType::i32), dimension);
}

Tensor mean_along(const Tensor& x, int dimension) {
  return on_parts(sum(x, dimension),
                  [&](const Tensor& total) { return total / static_cast<double>(x.size(dimension)); });
}

Tensor sum_of_squares(const Tensor& x, int dimension) {
  return sum(is_complex(x.dtype()) ? square(real(x)) + square(imaginary(x)) : square(x), dimension);
}

Tensor variance_along(const Tensor& x, int dimension, double correction) {
  const double freedom = std::max(static_cast<double>(x.size(dimension)) - correction, 0.0);
  return sum_of_squares(x - mean_along(x, dimension), dimension) / freedom;
}

/// A reduction whose result has a fraction. A 16-bit float is rounded only at the end.
Tensor reduce_to_fraction(std::string_view name, const Tensor& x, const Over& over,
                          const std::function<Tensor(const Tensor&, int)>& reduce) {
  const Tensor result = reduce_over(name, converted(x, computed_in(fractional(x.dtype()))), over, reduce);
  return is_float(x.dtype()) ? converted(result, x.dtype()) : result;
}

/// The root, whose gradient at 0 is taken as 0.
Tensor root_of(const Tensor& x) {
  const Tensor is_zero = equal(x, 0);
  return where(is_zero, 0, sqrt(where(is_zero, 1, x)));
}

}  // namespace

Tensor sum(const Tensor& x, const Over& over) {
  return reduce_over("sum", x, over, [](const Tensor& values, int dimension) { return sum(values, dimension); });
}

Tensor prod(const Tensor& x, const Over& over) {
  return reduce_over("prod", x, over, [](const Tensor& values, int dimension) {
    const int64_t size = values.size(dimension);
    if (size > 0) return copy(cumprod(values, dimension).slice(dimension, size - 1, size));
    return sum(values, dimension) + 1;
  });
}

Tensor max(const Tensor& x, const Over& over) {
  return reduce_over("max", x, over, [](const Tensor& values, int dimension) { return max(values, dimension); });
}

Tensor min(const Tensor& x, const Over& over) {
  return reduce_over("min", x, over, [](const Tensor& values, int dimension) {
    return converted(reversed(max(reversed_choices("min", values, dimension), dimension)), values.dtype());
  });
}

Tensor argmax(const Tensor& x, const Over& over) {
  return reduce_over("argmax", x, over, [](const Tensor& values, int dimension) { return argmax(values, dimension); });
}

Tensor argmin(const Tensor& x, const Over& over) {
  return reduce_over("argmin", x, over, [](const Tensor& values, int dimension) {
    return argmax(reversed_choices("argmin", values, dimension), dimension);
  });
}

Tensor any(const Tensor& x, const Over& over) { return cast(reduce_over("any", x, over, count_true), DType::boolean); }

Tensor all(const Tensor& x, const Over& over) {
  return logical_not(reduce_over("all", logical_not(x), over, count_true));
}

Tensor mean(const Tensor& x, const Over& over) { return reduce_to_fraction("mean", x, over, mean_along); }

Tensor variance(const Tensor& x, const Over& over, double correction) {
  return reduce_to_fraction("variance", x, over, [&](const Tensor& values, int dimension) {
    return variance_along(values, dimension, correction);
  });
}

Tensor standard_deviation(const Tensor& x, const Over& over, double correction) {
  return reduce_to_fraction("standard_deviation", x, over, [&](const Tensor& values, int dimension) {
    return root_of(variance_along(values, dimension, correction));
  });
}

Tensor euclidean_norm(const Tensor& x, const Over& over) {
  return reduce_to_fraction("euclidean_norm", x, over, [](const Tensor& values, int dimension) {
    return root_of(sum_of_squares(values, dimension));
  });
}

Tensor log_sum_exp(const Tensor& x, const Over& over) {
  return reduce_to_fraction("log_sum_exp", x, over, [](const Tensor& values, int dimension) {
    if (values.size(dimension) == 0) return log(sum(values, dimension));
    const Tensor greatest = max(values.detach(), dimension);
    const Tensor shift = where(is_finite(greatest), greatest, 0);
    return log(sum(exp(values - shift), dimension)) + shift;
  });
}

}  // namespace treadle
