#include "treadle/models/adapters/adapted_weights.h"

#include <algorithm>
#include <set>

#include "treadle/base/format.h"
#include "treadle/models/adapters/settings.h"
#include "treadle/models/weight_list.h"

namespace treadle {

uint64_t check_adapters(const Checkpoint& checkpoint, const std::vector<Adapter>& adapters) {
  if (adapters.empty()) return 0;
  uint64_t bytes = 0;
  std::set<std::string> modules;
  for (const WeightRequest& request : list_adaptable_weights(checkpoint)) {
    const PublishedLinear linear = published_linear(checkpoint.config, request);
    modules.insert(linear.module);
    for (const Adapter& adapter : adapters) {
      if (const LowRank term = adapter.term_for(linear); term.down.defined())
        bytes += term.down.bytes() + term.up.bytes();
    }
  }
  for (const Adapter& adapter : adapters) {
    for (const auto& [key, module] : adapter.modules) {
      if (modules.contains(key)) continue;
      if (key == "lm_head" || key.ends_with(".kv_b_proj") || key.find(".experts") != std::string::npos ||
          checkpoint.tensors.contains(key + ".weight")) {
        fail(
            ErrorKind::unsupported,
            "The adapter {} changes {:.200}, but Treadle adapts no head, router, routed expert or kv_b_proj. Merge the "
            "adapter with PEFT instead.",
            adapter.source, module.path);
      }
      fail(ErrorKind::invalid_data, "The adapter {} changes {:.200}, which {} lacks. It was made for another model{}.",
           adapter.source, module.path, checkpoint.source, base_model_hint(adapter.settings));
    }
  }
  return bytes;
}

std::vector<LowRank> AdaptedWeights::adapt(const WeightRequest& request, const Tensor& weight) {
  if (adapters_.empty()) return {};
  const PublishedLinear linear = published_linear(checkpoint_.config, request);
  std::vector<LowRank> terms;
  bool any = false;
  for (const Adapter& adapter : adapters_) {
    LowRank& term = terms.emplace_back(adapter.term_for(linear));
    if (!term.down.defined()) continue;
    for (Tensor* matrix : {&term.down, &term.up})
      *matrix = weight.backend().load_weight(*matrix, {.use = WeightUse::matrix});
    any = true;
  }
  return any ? terms : std::vector<LowRank>();
}

}  // namespace treadle
