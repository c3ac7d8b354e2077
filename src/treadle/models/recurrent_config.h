// What the families with recurrent layers spell alike, in configurations and in GGUF files.
#pragma once

#include <string_view>
#include <vector>

#include "treadle/models/architecture.h"
#include "treadle/models/saving/source_tensor.h"
#include "treadle/nn/recurrent.h"

namespace treadle {

/// Whether each layer of `layer_types` is recurrent, which `recurrent` names, and not full attention.
std::vector<bool> read_recurrent_layers(const ModelConfig& config, const std::vector<std::string_view>& recurrent);

/// The length of a causal filter.
int64_t read_taps(const ModelConfig& config, std::string_view key);

/// The names that a family gives a scan's sizes.
struct ScanKeys {
  std::string heads;
  std::string key_heads;
  std::string key_width;
  std::string value_width;
  std::string taps;
  std::string expansion;  // the heads' total width over the hidden size, where a family states it

  /// From GGUF's `ssm` keys.
  std::vector<Rename> gguf_keys() const;
};

/// Also refuses a `hidden_act` other than SiLU, which the filter before a scan would use too.
ScanSizes read_scan_sizes(const ModelConfig& config, const ScanKeys& keys);

/// Those sizes and `time_step_limit`.
Mamba2Options read_mamba2(const ModelConfig& config, const ScanKeys& keys);

/// From GGUF's `ssm` tensors to those of a Mamba2 layer named `layers.*.NAME`.
std::vector<Rename> mamba2_gguf_tensors(std::string_view name);

/// Gives a GGUF file's recurrent tensors the shapes and values that they have in transformers, and sets `layer_types`
/// by them, with `recurrent` for a layer that has a filter. A list of KV head counts becomes the attention layers' one.
void restore_recurrent_layers(Checkpoint& checkpoint, std::string_view recurrent);

/// Does what that undoes. `groups` is Mamba-2's, whose vectors GGUF keeps as matrices; 0 for other layers.
void arrange_recurrent_layers(SourceTensors& tensors, int64_t groups = 0);

// For a `GgufExport`'s fields.
void state_scan(const ScanSizes& sizes, const ScanKeys& keys, Json& fields);
/// Refuses a limit on the steps.
void state_mamba2(const ModelConfig& config, const ScanKeys& keys, Json& fields);
/// GGUF marks a recurrent layer by giving it no KV heads.
void state_recurrent_layers(const std::vector<bool>& recurrent, Json& fields);

/// For a family's `to_folder`: a head's width and the expansion, in place of the total width that GGUF states.
void state_scan_width(const ModelConfig& config, const ScanKeys& keys, Json& fields);

}  // namespace treadle
