#pragma once

#include <string_view>

#include "treadle/models/config.h"
#include "treadle/nn/experts.h"

namespace treadle {

inline constexpr int64_t most_experts = 65536;

/// What a family calls the sizes of its mixture.
struct MixtureFields {
  std::string_view experts = "num_experts";  // `num_local_experts` stands for it in GGUF and in transformers 5
  std::string_view intermediate = "moe_intermediate_size";
  std::string_view chosen = "num_experts_per_tok";
  std::string_view activation = "hidden_act";
};

/// The sizes and the activation, with routing by a softmax over the chosen experts.
MixtureOptions read_mixture(const ModelConfig& config, const MixtureFields& fields = {});

}  // namespace treadle
