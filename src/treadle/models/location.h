#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "treadle/io/hub.h"

namespace treadle {

/// Where a model's files are on this machine.
struct Location {
  std::filesystem::path path;                   // what the name stands for
  std::optional<std::filesystem::path> folder;  // of a Hugging Face checkpoint; absent for a GGUF or .apr file

  std::filesystem::path config() const { return *folder / "config.json"; }
};

/// Downloads those of a hub model's files that are missing.
Location locate(const std::string& name, HubFiles files, const Reporter& reporter);

/// Whether the name is a bare configuration's, from which training starts with random weights.
bool is_configuration(const std::string& name);

}  // namespace treadle
