#include "treadle/models/expert_config.h"

#include "treadle/base/format.h"
#include "treadle/models/layer_config.h"

namespace treadle {

MixtureOptions read_mixture(const ModelConfig& config, const MixtureFields& fields) {
  const int64_t experts =
      config.size(config.has("num_local_experts") ? "num_local_experts" : fields.experts, most_experts);
  const int64_t chosen = config.size(fields.chosen);
  if (chosen > experts) config.reject(fields.chosen, formatted("there are only {} experts", experts));
  return {.hidden = config.size("hidden_size"),
          .intermediate = config.size(fields.intermediate),
          .experts = experts,
          .routing = {.chosen = chosen},
          .activation = read_activation(config, fields.activation)};
}

}  // namespace treadle
