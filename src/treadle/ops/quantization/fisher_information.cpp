#include "treadle/ops/quantization/fisher_information.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/quantization/channel_scores.h"
#include "treadle/ops/reduce/reduce.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is(DType::f32).has_rank(2);
  const Tensor gradient = input(node, 1, "gradient").is(DType::f32).has_rows_of(x);
  return {{{gradient.size(1)}}, {{x.size(1)}}};
}

std::vector<Tensor> expand(const Node& node) {
  const Tensor& x = node.inputs[0];
  const Tensor& gradient = node.inputs[1];
  const auto of_tokens = [](const Tensor& values) { return sum(values * values).reshape({values.size(0)}); };
  return {channel_scores(gradient, of_tokens(x)), channel_scores(x, of_tokens(gradient))};
}

const Op& fisher_information_op = register_op({.name = "fisher_information", .infer = infer, .expand = expand});

}  // namespace

FisherInformation fisher_information(const Tensor& x, const Tensor& gradient) {
  const std::vector<Tensor> sums = dispatch(fisher_information_op, {x, gradient});
  return {.rows = sums[0], .columns = sums[1]};
}

}  // namespace treadle
