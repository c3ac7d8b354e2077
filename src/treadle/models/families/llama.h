#pragma once

#include <memory>
#include <vector>

#include "treadle/models/architecture.h"

namespace treadle::families {

/// The ways in which Llama's close relatives differ from it.
struct LlamaVariant {
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool head_norms = false;       // of the query and the key
  std::vector<int64_t> windows;  // one for each layer, or none
};

std::unique_ptr<Model> build_llama(const ModelConfig& config, const Weights& weights, const LlamaVariant& variant);

/// Llama's defaults in transformers, with a relative's in place of some.
Json::Object llama_defaults(const Json::Object& changes = {});

}  // namespace treadle::families
