#include "treadle/ops/cache/write_cache.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/retry_contiguous.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  check_cache_write(node, 0, 2);
  return {};
}

/// rows: i32 [tokens * kv_heads], counted in the pool's runs of one width.
void store(const Tensor& pool, const Tensor& rows, const Tensor& x) {
  const int64_t width = pool.size(3);
  put(pool.reshape({-1, width}), rows, cast(x, pool.dtype()).reshape({rows.size(0), width}));
}

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const Tensor slots = node.inputs[2].unsqueeze(1);
  const Tensor& keys = node.inputs[3];
  Backend& backend = keys.backend();
  // The lookup refuses a page outside the pool, which the products below could wrap back into it.
  const Tensor pages = take(arange(keys.size(0), backend), floor_divide(slots, page_tokens));
  const Tensor heads = pages * static_cast<double>(keys.size(1)) + arange(keys.size(1), backend);
  const Tensor rows = (heads * page_tokens + remainder(slots, page_tokens)).reshape({heads.count()});
  store(keys, rows, node.inputs[0]);
  if (node.inputs[4].defined()) store(node.inputs[4], rows, node.inputs[1]);
  return {};
}

Cost cost(const Node& node) {
  const std::vector<Tensor>& inputs = node.inputs;
  return {.bytes = operand_bytes(node) - untouched_bytes({inputs[3], inputs[4]}, inputs[0].size(0)),
          .operations = static_cast<double>(inputs[0].count() + (inputs[1].defined() ? inputs[1].count() : 0))};
}

const Op& write_cache_op =
    register_op({.name = "write_cache", .infer = infer, .expand = expand, .cost = cost, .writes = {3, 4}});

Tensor check_pool(const Node& node, size_t index, std::string_view name) {
  return optional_input(node, index, name)
      .is({DType::f32, DType::f16, DType::q8_0, DType::fp8})
      .has_rank(4)
      .is_contiguous();
}

}  // namespace

KvPages check_cache(const Node& node, size_t index) {
  input(node, index, "cache.keys");
  const Tensor keys = check_pool(node, index, "cache.keys");
  const Tensor values = check_pool(node, index + 1, "cache.values");
  input(node, index, "cache.keys").has_shape({keys.size(0), keys.size(1), page_tokens, keys.size(3)});
  optional_input(node, index + 1, "cache.values").is(keys.dtype()).has_rows_of(keys);
  return {keys, values};
}

void check_cache_write(const Node& node, size_t key_index, size_t slots_index) {
  const KvPages cache = check_cache(node, slots_index + 1);
  const Tensor slots = input(node, slots_index, "slots").is(DType::i32).has_rank(1);
  input(node, key_index, "key").is(DType::f32).has_shape({slots.size(0), cache.keys.size(1), cache.keys.size(3)});
  if (!cache.values.defined() && !node.inputs[key_index + 1].defined()) return;
  input(node, slots_index + 2, "cache.values");
  input(node, key_index + 1, "value")
      .is(DType::f32)
      .has_shape({slots.size(0), cache.values.size(1), cache.values.size(3)});
}

double untouched_bytes(const KvPages& cache, int64_t tokens) {
  int64_t bytes = 0;
  for (const Tensor& pool : {cache.keys, cache.values}) {
    if (pool.defined()) bytes += pool.bytes() - byte_size(pool.dtype(), tokens * pool.size(1) * pool.size(3));
  }
  return static_cast<double>(bytes);
}

void write_cache(const Tensor& key, const Tensor& value, const Tensor& slots, const KvPages& cache) {
  dispatch(write_cache_op, {key, value, slots, cache.keys, cache.values});
}

}  // namespace treadle
