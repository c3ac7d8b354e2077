#include "treadle/ops/linalg/matrices.h"

#include <utility>

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/shape/arrange.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/shape/diagonal.h"

namespace treadle {

Tensor matrix_input(const Node& node) {
  return input(node, 0, "a").is(DType::f64).has_rank_at_least(2).is_contiguous();
}

Tensor square_input(const Node& node) {
  Tensor a = matrix_input(node);
  if (a.size(-2) != a.size(-1)) {
    fail(ErrorKind::invalid_argument, "{}: a is {} but must be square.", node.op->name, to_string(a.shape()));
  }
  return a;
}

TensorSpec batch_of(const Tensor& matrices, std::initializer_list<int64_t> last, DType dtype) {
  Shape shape(matrices.shape().begin(), matrices.shape().end() - 2);
  shape.insert(shape.end(), last);
  return {shape, dtype};
}

Tensor in_doubles(std::string_view name, const Tensor& x) {
  Argument(name, "an input", x).is_defined();
  if (is_complex(x.dtype())) fail(ErrorKind::unsupported, "{}: {} is complex, but must be real.", name, to_string(x));
  return cast(x, DType::f64);
}

std::vector<Tensor> decompose(const Op& op, std::vector<Tensor> inputs, std::any attributes) {
  DType dtype = DType::boolean;
  for (Tensor& x : inputs) {
    dtype = promote(dtype, x.dtype());
    x = in_doubles(op.name, x);
  }
  std::vector<Tensor> outputs = dispatch(op, std::move(inputs), std::move(attributes));
  for (Tensor& y : outputs) {
    if (y.dtype() == DType::f64 && is_float(dtype)) y = cast(y, dtype);
  }
  return outputs;
}

Tensor onto_lower_triangle(const Tensor& gradient) {
  return lower_triangle(gradient) + lower_triangle(transposed(gradient), -1);
}

Tensor divide_unless_zero(const Tensor& a, const Tensor& b) { return where(equal(a, 0), 0, a / b); }

}  // namespace treadle
