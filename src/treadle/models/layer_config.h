// The fields that many families' configurations spell in the same way.
#pragma once

#include <string_view>
#include <vector>

#include "treadle/models/config.h"
#include "treadle/nn/rope.h"
#include "treadle/ops/elementwise/activation.h"

namespace treadle {

Activation read_activation(const ModelConfig& config, std::string_view key);

/// Each layer's window, 0 being none. `layer_types` says which layers have `sliding_window`; without it, those from
/// `first_layer` on do. `use_sliding_window: false` turns it off.
std::vector<int64_t> read_windows(const ModelConfig& config, int64_t first_layer = 0);

/// Refuses the fields by which other families scale, cap or route what a plain transformer computes.
void require_plain_transformer(const ModelConfig& config);

/// From `rope_parameters`, perhaps nested by layer type, or from `rope_scaling` and `rope_theta`.
RopeOptions read_rope(const ModelConfig& config, int64_t head_width, std::string_view layer_type = "full_attention");

/// `max_position_embeddings`, or the length that YaRN extends the model to where that is more.
int64_t read_trained_length(const ModelConfig& config, const RopeOptions& rope);

}  // namespace treadle
