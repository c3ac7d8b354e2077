#include "treadle/ops/reduce/cumulative.h"

#include <algorithm>

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is_number().has_rank_at_least(1);
  return {{x.shape(), x.dtype()}};
}

/// Each round doubles how far back a value has been combined. Nothing is divided, so zeros have gradients too.
Tensor by_doubling(Binary function, Tensor x) {
  const int64_t size = x.size(-1);
  for (int64_t reach = 1; reach < size; reach *= 2) {
    const Tensor earlier = x.slice(-1, 0, size - reach);
    const Tensor later = x.slice(-1, reach, size);
    const Tensor combined = function == Binary::multiply  ? earlier * later
                            : function == Binary::maximum ? maximum(earlier, later)
                                                          : minimum(earlier, later);
    x = concatenate({x.slice(-1, 0, reach), combined}, -1);
  }
  return copy(x);
}

std::vector<Tensor> expand(const Node& node) { return {by_doubling(node.get<Binary>(), node.inputs[0])}; }

const Op& cumulative_op = register_op({.name = "cumulative", .infer = infer, .expand = expand});

Tensor apply(Binary function, const Tensor& x, int dimension, DType dtype) {
  const Tensor lines = converted(x, computed_in(dtype)).transpose(dimension, -1);
  const Tensor result =
      is_complex(dtype) ? by_doubling(function, lines) : dispatch(cumulative_op, {lines}, function)[0];
  return cast(result.transpose(dimension, -1), dtype);
}

}  // namespace

Tensor cumsum(const Tensor& x, int dimension) {
  return contiguous(cumsum(x.transpose(dimension, -1)).transpose(dimension, -1));
}

Tensor cumprod(const Tensor& x, int dimension) { return apply(Binary::multiply, x, dimension, summed_as(x.dtype())); }
Tensor cummax(const Tensor& x, int dimension) { return apply(Binary::maximum, x, dimension, x.dtype()); }
Tensor cummin(const Tensor& x, int dimension) { return apply(Binary::minimum, x, dimension, x.dtype()); }

Tensor differences(const Tensor& x, int dimension) {
  const int64_t size = x.size(dimension);
  const int64_t count = std::max<int64_t>(size - 1, 0);
  return x.slice(dimension, size - count, size) - x.slice(dimension, 0, count);
}

}  // namespace treadle
