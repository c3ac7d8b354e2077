// One row of the family suite: a folder of tests/fixtures/families or encoders, which the scripts there describe.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "support/files.h"
#include "treadle/engine/options.h"
#include "treadle/models/load.h"

namespace treadle::testing {

using Tokens = std::vector<TokenId>;

/// The `text_config` of a configuration that has one.
const Json& text_part(const Json& config);

class FamilyCase {
 public:
  /// The rows that generate text.
  static std::vector<std::string> names();
  /// Those and the encoders.
  static std::vector<std::string> all_names();

  explicit FamilyCase(const std::string& name);

  /// From safetensors, with these members set in the row's configuration.
  LoadedModel load(const Json& edits = Json::Object{}, LoadOptions options = {});
  /// From safetensors, with another configuration.
  LoadedModel load_with(const Json& whole_config, LoadOptions options = {});
  LoadedModel load_file(const std::filesystem::path& path, LoadOptions options = {});

  /// The relative error of the worst position's logits against transformers'.
  double error(const LoadedModel& model, const EngineOptions& options = {}) const;

  std::filesystem::path folder;
  std::filesystem::path gguf;
  Json row;  // case.json
  Json config;
  Json saved_config;  // as transformers writes it
  Tokens tokens;
  std::vector<float> expected;  // [tokens, vocabulary]; an encoder's hidden states, or its head's one row
  size_t width = 0;             // of a row of those
  std::string notes;            // of the last load

 private:
  TemporaryFolder copy_;
};

/// The logits of every position of each prompt, when one engine gets all of them at once. An encoder takes whole
/// prompts, in one step.
std::vector<std::vector<float>> prompt_logits(const LoadedModel& model, const std::vector<Tokens>& prompts,
                                              const EngineOptions& options = {});

}  // namespace treadle::testing
