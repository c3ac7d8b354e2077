#include "treadle/ops/training/dropout.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/inference/philox.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is(DType::f32);
  input(node, 1, "step").is(DType::i32).has_shape({1});
  if (const double rate = node.get<DropoutAttributes>().rate; !(rate >= 0 && rate < 1)) {
    fail(ErrorKind::invalid_argument, "dropout: the rate is {} but must be at least 0 and below 1.", rate);
  }
  return {{x.shape()}};
}

std::vector<Tensor> expand(const Node& node) {
  const Tensor& x = node.inputs[0];
  const auto [rate, seed, layer] = node.get<DropoutAttributes>();
  const int64_t blocks = (x.count() + 3) / 4;
  const auto repeated = [&](const std::vector<int32_t>& words) {
    return Tensor::from(words, {std::ssize(words)}, x.backend()).broadcast_to({blocks, std::ssize(words)});
  };
  const Tensor keys = copy(repeated({static_cast<int32_t>(seed), static_cast<int32_t>(seed >> 32)}));
  const Tensor counters = concatenate({arange(blocks, x.backend()).unsqueeze(1), repeated({layer}),
                                       node.inputs[1].broadcast_to({blocks, 1}), repeated({0})},
                                      1);
  const Tensor draws = philox(keys, counters).uniform.reshape({4 * blocks}).slice(0, 0, x.count()).reshape(x.shape());
  return {where(less(draws, rate), 0, x * (1 / (1 - rate)))};
}

const Op& dropout_op = register_op({.name = "dropout", .infer = infer, .expand = expand});

}  // namespace

Tensor dropout(const Tensor& x, const Tensor& step, const DropoutAttributes& attributes) {
  return step.defined() ? dispatch(dropout_op, {x, step}, attributes)[0] : x;
}

}  // namespace treadle
