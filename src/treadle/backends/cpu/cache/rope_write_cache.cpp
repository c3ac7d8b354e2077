#include <algorithm>

#include "treadle/backends/cpu/cache/kv_layout.h"
#include "treadle/backends/cpu/kernel.h"
#include "treadle/backends/cpu/position/rotation.h"
#include "treadle/backends/cpu/scratch.h"

namespace treadle::cpu {
namespace {

/// An item is one KV head of one token, with its share of the query heads.
void turn_and_store(const Node& node, const Routines& routines, Range items) {
  const Tensor& query = node.inputs[0];
  const Tensor& key = node.inputs[1];
  const Tensor& value = node.inputs[2];
  const int64_t heads = query.size(1);
  const int64_t kv_heads = key.size(1);
  const int64_t width = key.size(2);
  Rotation rotation(node.inputs[4], node.get<RopeAttributes>());
  float* turned = scratch<struct TurnedKey>(width);
  for (int64_t item = items.begin; item < items.end; ++item) {
    const int64_t token = item / kv_heads;
    rotation.move_to(data<int32_t>(node.inputs[3])[token]);
    for (int64_t head = item * heads / kv_heads; head < (item + 1) * heads / kv_heads; ++head) {
      const int64_t at = head * query.size(2);
      rotation.apply(data<float>(query) + at, query.size(2), data<float>(node.outputs[0]) + at);
    }
    rotation.apply(data<float>(key) + item * width, width, turned);
    const int32_t slot = data<int32_t>(node.inputs[5])[token];
    store_head(routines, node.inputs[6], item % kv_heads, slot, turned);
    if (value.defined())
      store_head(routines, node.inputs[7], item % kv_heads, slot, data<float>(value) + item * value.size(2));
  }
}

}  // namespace

bool rope_write_cache_kernel(const Node& node, Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  if (!are_tiled(in[6], in[7]) || !std::all_of(in.begin(), in.begin() + 6, is_dense)) return false;
  // Each value of a key goes to another cache line, which is probably in main memory.
  kernel.add_loop(in[1].size(0) * in[1].size(1), 64 * in[1].size(2),
                  [node, &routines = kernel.routines()](Range items) { turn_and_store(node, routines, items); });
  return true;
}

}  // namespace treadle::cpu
