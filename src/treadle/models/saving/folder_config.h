// The config.json of a model that was read from GGUF.
#pragma once

#include <initializer_list>

#include "treadle/models/config.h"
#include "treadle/nn/rope.h"

namespace treadle {

/// 1e-05 for the f32 that a double shows as 9.999999747378752e-06.
Json shortest(double value);

/// transformers' config.json for a configuration that was read from GGUF. Refuses what that cannot state.
Json folder_config(const ModelConfig& config);

// The rest is for a family's `to_folder`.

void erase_fields(Json& fields, std::initializer_list<std::string_view> keys);
/// For a key whose absence means something else in GGUF than in transformers.
void state_if_absent(const ModelConfig& config, Json& fields, std::string_view key, Json absent);
/// In the spelling that transformers 4 and 5 both read.
void state_rope(const ModelConfig& config, const RopeOptions& rope, Json& fields);
/// The heads, the window, the number of experts and RoPE: all that a Llama needs.
void state_attention(const ModelConfig& config, Json& fields);

}  // namespace treadle
