#include "treadle/ops/cache/rope_write_cache.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  check_cache_write(node, 1, 5);
  const Tensor& key = node.inputs[1];
  const Tensor query = input(node, 0, "query").is(DType::f32).has_rank(3);
  input(node, 0, "query").has_shape({key.size(0), query.size(1), key.size(2)});
  check_rope(node, query, 3);
  return {{query.shape()}};
}

std::vector<Tensor> expand(const Node& node) {
  const std::vector<Tensor>& inputs = node.inputs;
  const auto turn = [&](const Tensor& x) { return rope(x, inputs[3], inputs[4], node.get<RopeAttributes>()); };
  write_cache(turn(inputs[1]), inputs[2], inputs[5], {inputs[6], inputs[7]});
  return {turn(inputs[0])};
}

Cost cost(const Node& node) {
  constexpr int64_t per_value = 3;  // two products and a sum
  const std::vector<Tensor>& inputs = node.inputs;
  return {.bytes = operand_bytes(node) - untouched_bytes({inputs[6], inputs[7]}, inputs[0].size(0)),
          .operations = static_cast<double>(per_value * (inputs[0].count() + inputs[1].count()))};
}

const Op& rope_write_cache_op =
    register_op({.name = "rope_write_cache", .infer = infer, .expand = expand, .cost = cost, .writes = {6, 7}});

}  // namespace

Tensor rope_write_cache(const QueryKeyValue& x, const Tensor& positions, const Tensor& frequencies, const Tensor& slots,
                        const KvPages& cache, const RopeAttributes& attributes) {
  return dispatch(rope_write_cache_op,
                  {x.query, x.key, x.value, positions, frequencies, slots, cache.keys, cache.values}, attributes)[0];
}

}  // namespace treadle
