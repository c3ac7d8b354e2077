#include "treadle/models/saving/merging.h"

#include <utility>

#include "treadle/models/adapters/adapted_weights.h"
#include "treadle/models/adapters/gguf_adapter.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/weight_list.h"

namespace treadle {

Terms read_terms(const OpenedModel& model, const std::string& adapter, const Reporter& reporter) {
  Terms terms;
  if (adapter.empty()) return terms;
  const Checkpoint& checkpoint = model.checkpoint;
  const std::vector<Adapter> adapters = read_adapters(model, {adapter}, reporter);
  check_adapters(checkpoint, adapters);
  for (const WeightRequest& request : list_adaptable_weights(checkpoint)) {
    LowRank term = adapters[0].term_for(published_linear(checkpoint.config, request));
    if (term.down.defined()) terms[request.name] = std::move(term);
  }
  return terms;
}

Tensor merged(const Tensor& weight, const LowRank& term, ThreadPool& pool) {
  Tensor sum = as_floats(weight);
  release_pages(weight);
  const std::vector<float> down = term.down.read<float>();
  const std::vector<float> up = term.up.read<float>();
  const int64_t rank = term.down.size(0);
  const int64_t in = term.down.size(1);
  pool.for_each(term.up.size(0), [&](int64_t row) {
    std::vector<float> change(in);
    for (int64_t k = 0; k < rank; ++k) {
      const float factor = term.scale * up[row * rank + k];
      for (int64_t i = 0; i < in; ++i) change[i] += factor * down[k * in + i];
    }
    float* values = reinterpret_cast<float*>(sum.host_data()) + row * in;
    for (int64_t i = 0; i < in; ++i) values[i] += change[i];
  });
  return sum;
}

}  // namespace treadle
