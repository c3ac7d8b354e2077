#include "treadle/ops/quantization/hessian_update.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/training/accumulate.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 1, "x").is(DType::f32).has_rank(2);
  input(node, 0, "hessian").is(DType::f32).has_shape({x.size(1), x.size(1)}).is_contiguous();
  return {};
}

std::vector<Tensor> expand(const Node& node) {
  const Tensor& x = node.inputs[1];
  accumulate(node.inputs[0], matmul(x.transpose(0, 1), x));
  return {};
}

Cost cost(const Node& node) {
  const Tensor& x = node.inputs[1];
  return {.bytes = operand_bytes(node), .operations = static_cast<double>(x.count() * (x.size(1) + 1))};
}

const Op& hessian_update_op =
    register_op({.name = "hessian_update", .infer = infer, .expand = expand, .cost = cost, .writes = {0}});

}  // namespace

void hessian_update(const Tensor& hessian, const Tensor& x) { dispatch(hessian_update_op, {hessian, x}); }

}  // namespace treadle
