// GGUF's names for metadata and tensors, beside Hugging Face's.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/models/architecture.h"

namespace treadle {

/// Begins the name of a field among RoPE's parameters.
inline constexpr std::string_view rope_path = "rope_parameters.";

/// The tensors that stand for lists among RoPE's parameters.
const std::vector<Rename>& rope_lists();

/// A family's own renames, and then the common ones that they do not replace.
std::vector<Rename> key_renames(const GgufForm& form);
std::vector<Rename> tensor_renames(const GgufForm& form);

/// "blk.3.attn_q.bias" as "layers.3.self_attn.q_proj.bias", and the reverse. Nothing where no rename fits.
std::optional<std::string> name_from_gguf(const std::string& name, const std::vector<Rename>& renames);
std::optional<std::string> name_in_gguf(const std::string& name, const std::vector<Rename>& renames);

}  // namespace treadle
