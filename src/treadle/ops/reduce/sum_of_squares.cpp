#include "treadle/ops/reduce/sum_of_squares.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/gradient.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is({DType::f32, DType::f64}).is_contiguous();
  return {{{}, x.dtype()}};
}

std::vector<Tensor> expand(const Node& node) { return {sum_to(node.inputs[0] * node.inputs[0], {})}; }

std::vector<Tensor> gradient(const Node& node, const std::vector<Tensor>& dy) { return {2 * dy[0] * node.inputs[0]}; }

Cost cost(const Node& node) {
  return {.bytes = operand_bytes(node), .operations = 2.0 * static_cast<double>(node.inputs[0].count())};
}

const Op& sum_of_squares_op =
    register_op({.name = "sum_of_squares", .infer = infer, .expand = expand, .gradient = gradient, .cost = cost});

}  // namespace

Tensor sum_of_squares(const Tensor& x) { return dispatch(sum_of_squares_op, {contiguous(x)})[0]; }

}  // namespace treadle
