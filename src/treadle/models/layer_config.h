// The fields that many families' configurations spell in the same way.
#pragma once

#include <string_view>
#include <vector>

#include "treadle/models/config.h"
#include "treadle/nn/attention.h"
#include "treadle/nn/mlp.h"

namespace treadle {

/// `hidden_size`, `num_attention_heads`, `num_key_value_heads` and `head_dim`.
AttentionOptions read_heads(const ModelConfig& config);

Activation read_activation(const ModelConfig& config, std::string_view key);
/// `hidden_size`, `intermediate_size` and the activation.
MlpOptions read_mlp(const ModelConfig& config, std::string_view activation_key = "hidden_act", bool bias = false);

/// Each layer's window, 0 being none. `layer_types` says which layers have `sliding_window`; without it, those from
/// `first_layer` on do. `use_sliding_window: false` turns it off.
std::vector<int64_t> read_windows(const ModelConfig& config, int64_t first_layer = 0);

inline std::string_view layer_type(int64_t window) { return window > 0 ? "sliding_attention" : "full_attention"; }

/// Refuses the fields by which other families scale, cap or route what a plain transformer computes, but for
/// those that this one implements.
void require_plain_transformer(const ModelConfig& config, const std::vector<std::string_view>& implemented = {});

/// From `rope_parameters`, perhaps nested by layer type, or from `rope_scaling` and `rope_theta`.
RopeOptions read_rope(const ModelConfig& config, int64_t head_width, std::string_view layer_type = "full_attention");
/// The same for a family that obeys `partial_rotary_factor`, and whose `mrope_section` changes nothing for text.
RopeOptions read_partial_rope(const ModelConfig& config, int64_t head_width,
                              std::string_view layer_type = "full_attention");

/// `max_position_embeddings`, or the length that YaRN extends the model to where that is more.
int64_t read_trained_length(const ModelConfig& config, const RopeOptions& rope);

}  // namespace treadle
