#pragma once

#include <memory>
#include <vector>

#include "treadle/models/architecture.h"
#include "treadle/nn/attention.h"
#include "treadle/nn/residual_block.h"

namespace treadle::families {

/// The ways in which Llama's close relatives differ from it.
struct LlamaVariant {
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool head_norms = false;       // of the query and the key
  std::vector<int64_t> windows;  // one for each layer, or none
  /// The fields that `require_plain_transformer` would refuse, and that the hooks below implement.
  std::vector<std::string_view> implemented;
  /// Changes a layer's attention, whose options are otherwise complete.
  std::function<void(AttentionOptions& options, int64_t layer)> adjust_attention;
  /// Replaces a layer's gated MLP, given the weights under `layers.N` and that N. An empty result keeps it.
  std::function<FeedForward(const Weights& weights, int64_t layer)> mlp;
};

std::unique_ptr<Model> build_llama(const ModelConfig& config, const Weights& weights, const LlamaVariant& variant);

/// Undoes the order in which a GGUF of Llama, or of some relatives, holds the rows of Q and K for interleaved RoPE.
void restore_rotary_rows(Checkpoint& checkpoint);

/// Llama's defaults in transformers, with a relative's in place of some.
Json::Object llama_defaults(const Json::Object& changes = {});

}  // namespace treadle::families
