#include "treadle/ops/training/accumulate.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/gradient.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/training/overwrite.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor sum = input(node, 0, "sum").is({DType::f32, DType::f64, DType::c64, DType::c128}).is_contiguous();
  optional_input(node, 1, "values").is(sum.dtype()).has_shape(sum.shape());
  return {};
}

std::vector<Tensor> expand(const Node& node) {
  const Tensor& sum = node.inputs[0];
  const Tensor& values = node.inputs[1];
  const Tensor result = values.defined() ? sum + values : fresh_zeros({sum.shape(), sum.dtype()}, sum.backend());
  overwrite(sum, result);
  return {};
}

Cost cost(const Node& node) {
  const Tensor& sum = node.inputs[0];
  return {.bytes = 3.0 * static_cast<double>(sum.bytes()), .operations = static_cast<double>(sum.count())};
}

const Op& accumulate_op =
    register_op({.name = "accumulate", .infer = infer, .expand = expand, .cost = cost, .writes = {0}});

}  // namespace

void accumulate(const Tensor& sum, const Tensor& values) {
  dispatch(accumulate_op, {sum, values.storage() == sum.storage() ? copy(values) : contiguous(values)});
}

void clear_sum(const Tensor& sum) { dispatch(accumulate_op, {sum, {}}); }

}  // namespace treadle
