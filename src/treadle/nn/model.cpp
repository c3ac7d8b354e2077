#include "treadle/nn/model.h"

#include <utility>

#include "treadle/base/format.h"

namespace treadle {

KvPages allocate_pages(const CacheSpec& spec, DType dtype, int64_t pages, Backend& backend) {
  const auto pool = [&](int64_t width, Layout layout) {
    if (spec.kv_heads == 0 || width == 0) return Tensor();
    return backend.allocate_cache({{pages, spec.kv_heads, page_tokens, width}, dtype}, layout);
  };
  return {.keys = pool(spec.key_width, Layout::keys), .values = pool(spec.value_width, Layout::values)};
}

StatePools allocate_states(const StateSpec& spec, int64_t slots, Backend& backend) {
  StatePools pools;
  for (Shape shape : spec.parts) {
    shape.insert(shape.begin(), slots);
    pools.push_back(backend.allocate_cache({std::move(shape), DType::f32}, Layout::plain));
  }
  return pools;
}

ModelLoss Model::loss(const Batch& /*batch*/, const Tensor& /*targets*/, const LossOptions& /*options*/) const {
  fail(ErrorKind::unsupported, "This model has no loss over tokens. Train a model that generates text.");
}

uint64_t state_bytes(const std::vector<StateSpec>& specs) {
  uint64_t bytes = 0;
  for (const StateSpec& spec : specs) {
    for (const Shape& shape : spec.parts) bytes += byte_size(DType::f32, element_count(shape));
  }
  return bytes;
}

}  // namespace treadle
