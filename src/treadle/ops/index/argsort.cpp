#include "treadle/ops/index/argsort.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/promotion.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is_number().has_rank_at_least(1);
  return {{x.shape(), DType::i32}};
}

const Op& argsort_op = register_op({.name = "argsort", .infer = infer});

}  // namespace

Tensor argsort(const Tensor& x, SortOrder order) { return dispatch(argsort_op, {widened(x)}, order)[0]; }

}  // namespace treadle
