// A LoRA adapter as PEFT stores it: adapter_config.json and adapter_model.safetensors in a folder.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "treadle/base/json.h"
#include "treadle/base/progress.h"
#include "treadle/models/published.h"

namespace treadle {

struct Adapter {
  struct Module {
    std::string path;  // in transformers' model: "model.layers.0.mlp.up_proj"
    LowRank term;      // f32 on the host, in transformers' order of rows and columns
  };

  /// A setting or a tensor that Treadle does not implement is refused by name.
  static Adapter read(const std::filesystem::path& folder, const Reporter& reporter);
  /// Into a folder that it makes if it must. Neither file changes before both are written.
  void write(const std::filesystem::path& folder) const;

  /// The part of a module that is this layer's, in the layer's order. Undefined where the adapter leaves it alone. A
  /// module of another shape is an error, and so is a missing one that the settings call for.
  LowRank term_for(const PublishedLinear& linear) const;

  std::string name;  // the folder's
  std::string source;
  Json settings;
  std::map<std::string, Module> modules;  // by their paths without a prefix such as "model."
};

}  // namespace treadle
