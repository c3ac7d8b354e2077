#include "treadle/ops/reduce/cumsum.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/complex.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/shape/constant.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is_number().has_rank_at_least(1);
  return {{x.shape(), x.dtype()}};
}

// Running sums from the other end.
std::vector<Tensor> gradient(const Node& /*node*/, const std::vector<Tensor>& dy) {
  const int64_t width = dy[0].size(-1);
  const Tensor reversed = (static_cast<double>(width - 1) - arange(width, dy[0].backend())).broadcast_to(dy[0].shape());
  return {take_along(cumsum(take_along(dy[0], reversed)), reversed)};
}

const Op& cumsum_op = register_op({.name = "cumsum", .infer = infer, .gradient = gradient});

}  // namespace

Tensor cumsum(const Tensor& x) {
  if (is_complex(x.dtype())) return on_parts(x, [](const Tensor& part) { return cumsum(part); });
  const DType dtype = summed_as(x.dtype());
  return converted(dispatch(cumsum_op, {converted(x, computed_in(dtype))})[0], dtype);
}

}  // namespace treadle
