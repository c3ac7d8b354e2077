#pragma once

#include <string>
#include <vector>

#include "support/files.h"
#include "treadle/models/load.h"

namespace treadle::testing {

inline constexpr double tolerance = 0.005;

/// The object in tests/fixtures/models/cases.json.
const Json& model_cases();

/// A copy of a fixture that a test may edit.
class ModelFolder {
 public:
  enum class Format { safetensors, gguf };

  /// `name` is one of the cases, or "chat".
  explicit ModelFolder(const std::string& name, Format format = Format::safetensors);

  /// Sets the members of a JSON object in a file, which need not exist.
  ModelFolder& edit(std::string_view members, const std::string& file = "config.json");
  ModelFolder& omit(std::string_view key);
  /// Overwrites, in every file that has `marker`, the bytes that begin `offset` after its start.
  ModelFolder& patch(std::string_view marker, std::string_view bytes, size_t offset = 0);
  /// Replaces the value of a 32-bit GGUF key.
  ModelFolder& patch_value(std::string_view key, uint32_t value);

  LoadedModel load(LoadOptions options = {});
  std::vector<float> logits(const LoadOptions& options = {});
  /// The worst relative error of a position's logits, against transformers' for the unedited case.
  double error(const LoadOptions& options = {});

  TemporaryFolder folder;
  std::string path;   // what `load_model` takes
  std::string notes;  // of the last load, one to a line

 private:
  std::string name_;
};

const std::vector<int32_t>& case_tokens();

}  // namespace treadle::testing
