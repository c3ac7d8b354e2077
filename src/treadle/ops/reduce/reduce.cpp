#include "treadle/ops/reduce/reduce.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/complex.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer_sum(const Node& node) {
  const Tensor x = input(node, 0, "x").is_number();
  const int dimension = node.get<int>();
  if (dimension < -x.rank() || dimension >= x.rank()) {
    fail(ErrorKind::invalid_argument, "{}: x is {}, which has no dimension {}.", node.op->name, to_string(x),
         dimension);
  }
  Shape shape = x.shape();
  shape[x.axis(dimension)] = 1;
  return {{shape, x.dtype()}};
}

std::vector<TensorSpec> infer_max(const Node& node) {
  std::vector<TensorSpec> outputs = infer_sum(node);
  if (node.inputs[0].count() == 0 && element_count(outputs[0].shape) > 0) {
    fail(ErrorKind::invalid_argument, "{}: x is {}, which has no values along dimension {}.", node.op->name,
         to_string(node.inputs[0]), node.get<int>());
  }
  return outputs;
}

std::vector<TensorSpec> infer_argmax(const Node& node) { return {{infer_max(node)[0].shape, DType::i32}}; }

Cost cost(const Node& node) {
  return {.bytes = operand_bytes(node), .operations = static_cast<double>(node.inputs[0].count())};
}

std::vector<Tensor> sum_gradient(const Node& node, const std::vector<Tensor>& dy) {
  return {dy[0].broadcast_to(node.inputs[0].shape())};
}

// Equal greatest values share it.
std::vector<Tensor> max_gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor greatest = cast(equal(node.inputs[0], node.outputs[0]), dy[0].dtype());
  return {greatest * (dy[0] / sum(greatest, node.get<int>()))};
}

const Op& sum_op = register_op({.name = "sum", .infer = infer_sum, .gradient = sum_gradient, .cost = cost});
const Op& max_op = register_op({.name = "max", .infer = infer_max, .gradient = max_gradient, .cost = cost});
const Op& argmax_op = register_op({.name = "argmax", .infer = infer_argmax, .cost = cost});

}  // namespace

Tensor sum(const Tensor& x, int dimension) {
  if (is_complex(x.dtype())) return on_parts(x, [&](const Tensor& part) { return sum(part, dimension); });
  const DType dtype = summed_as(x.dtype());
  return converted(dispatch(sum_op, {converted(x, computed_in(dtype))}, dimension)[0], dtype);
}

Tensor max(const Tensor& x, int dimension) {
  return converted(dispatch(max_op, {widened(x)}, dimension)[0], x.dtype());
}

Tensor argmax(const Tensor& x, int dimension) { return dispatch(argmax_op, {widened(x)}, dimension)[0]; }

}  // namespace treadle
