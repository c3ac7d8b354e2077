#include "treadle/ops/inference/philox.h"

#include "treadle/ops/checks.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor keys = input(node, 0, "keys").is(DType::i32).has_rank(2).is_contiguous();
  const int64_t count = keys.size(0);
  input(node, 0, "keys").has_shape({count, 2});
  input(node, 1, "counters").is(DType::i32).has_shape({count, 4}).is_contiguous();
  return {{{count, 4}, DType::i32}, {{count, 4}, DType::f32}};
}

const Op& philox_op = register_op({.name = "philox", .infer = infer});

}  // namespace

RandomBlocks philox(const Tensor& keys, const Tensor& counters) {
  const std::vector<Tensor> outputs = dispatch(philox_op, {keys, counters});
  return {.words = outputs[0], .uniform = outputs[1]};
}

}  // namespace treadle
