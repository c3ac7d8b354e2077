// Gemma 4's configuration, in which sizes differ from layer to layer.
#pragma once

#include <vector>

#include "treadle/models/architecture.h"
#include "treadle/nn/attention.h"
#include "treadle/nn/mlp.h"

namespace treadle::families {

struct Gemma4Layer {
  AttentionOptions attention;  // without its RoPE
  RopeOptions rope;
  MlpOptions mlp;
};

std::vector<Gemma4Layer> read_gemma4_layers(const ModelConfig& config);

/// Drops the keys and values that some checkpoints store for layers that read another's.
void drop_shared_projections(Checkpoint& checkpoint);

GgufForm gemma4_gguf();
GgufExport gemma4_export();
/// The sizes and RoPE of a configuration from GGUF, as the published config.json files state them.
void gemma4_to_folder(const ModelConfig& config, Json& fields);

}  // namespace treadle::families
