// What adapter_config.json means.
#pragma once

#include <string>
#include <string_view>

#include "treadle/models/config.h"

namespace treadle {

class AdapterSettings {
 public:
  /// Refuses, by name, whatever would make the adapter more than a plain LoRA.
  AdapterSettings(const Json& fields, const std::string& source);

  /// For a module's whole path in transformers' model.
  int64_t rank(const std::string& path) const;
  float scale(const std::string& path) const;

 private:
  /// The first key of that table that matches the end of the path, if any does.
  const std::string* find_key(std::string_view table, const std::string& path) const;

  ModelConfig config_;
};

/// Whether the settings name a module among their targets, with no exception that could leave it out.
bool lists_module(const Json& settings, const std::string& module);

/// ": NAME", where the settings say which model the adapter is for.
std::string base_model_hint(const Json& settings);

}  // namespace treadle
