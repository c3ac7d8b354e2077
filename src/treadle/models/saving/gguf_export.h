// How a family is written to GGUF: the way back from its `GgufForm`, whose renames do the rest.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/models/layer_config.h"
#include "treadle/models/saving/source_tensor.h"

namespace treadle {

struct GgufExport {
  /// What the metadata states, under the names that the form's keys translate to, such as
  /// "rope_parameters.rope_theta". A name that begins with a dot is GGUF's own, for a key that only llama.cpp reads,
  /// and "model_type" names another family whose form it takes. Refuses whatever GGUF would lose.
  std::function<Json(const ModelConfig&)> fields;
  /// Does what the form's `adapt` undoes. The tensors have the names that the model asks for.
  std::function<void(const ModelConfig&, SourceTensors&)> tensors;
};

/// Unless it `holds`, refuses that field as something that GGUF cannot state.
void require_in_gguf(const ModelConfig& config, std::string_view key, bool holds);
/// The field that holds RoPE's scaling.
std::string_view rope_key(const ModelConfig& config);

struct LlamaFields {
  std::optional<RopeOptions> rope;  // in place of `read_rope`'s
  bool pair_factors = false;        // whether llama.cpp takes Llama 3's scaling for this family
  std::string_view epsilon_key = "rms_norm_eps";
  std::string_view activation_key = "hidden_act";
  Activation activation = Activation::silu;  // which GGUF's name for the family implies
};

/// The sizes, the heads, the norms' epsilon and RoPE.
Json llama_fields(const ModelConfig& config, const LlamaFields& options = {});
/// For a family in which GGUF has one window for all layers, and for one in which it has none.
void state_window(const ModelConfig& config, const std::vector<int64_t>& windows, Json& fields);
void refuse_windows(const ModelConfig& config, const std::vector<int64_t>& windows);

/// Does what `restore_rotary_rows` undoes.
void interleave_rotary_rows(const ModelConfig& config, SourceTensors& tensors);

}  // namespace treadle
