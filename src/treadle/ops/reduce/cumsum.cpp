#include "treadle/ops/reduce/cumsum.h"

#include "treadle/ops/checks.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is_number().has_rank_at_least(1);
  return {{x.shape(), x.dtype()}};
}

const Op& cumsum_op = register_op({.name = "cumsum", .infer = infer});

}  // namespace

Tensor cumsum(const Tensor& x) { return dispatch(cumsum_op, {x})[0]; }

}  // namespace treadle
