// What the decoders of all families have in common.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "treadle/models/config.h"
#include "treadle/nn/residual_block.h"

namespace treadle {

struct DecoderPlan {
  /// Makes a layer, given the weights under `layers.N` and that N.
  std::function<ResidualBlock::Parts(const Weights& weights, int64_t layer)> block;
  int64_t trained_length = 0;
  float epsilon = 0;  // of the last RMS norm
  EndScales scales;
  std::string embedding = "embed_tokens";
  std::string norm = "norm";
};

/// Reads `num_hidden_layers`, `hidden_size`, `vocab_size` and `tie_word_embeddings`.
std::unique_ptr<Model> build_decoder(const ModelConfig& config, const Weights& weights, const DecoderPlan& plan);

}  // namespace treadle
