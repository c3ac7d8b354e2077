// What the fuzzer feeds: a target for each parser. `./dev tier4 fuzz` searches, and fuzz_test replays the seeds.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/base/json.h"

namespace treadle::fuzz {

using Inputs = std::vector<std::string>;

struct Target {
  std::string_view name;
  /// Uses the input as the product would. It may throw Error or HttpError, and nothing else.
  void (*read)(std::string_view input);
  /// Valid inputs to start from.
  Inputs (*seeds)();
  /// How the paths of its parser's files begin, below src/treadle. Their string literals are its dictionary.
  std::vector<std::string_view> sources;
};

std::vector<Target> weight_targets();
std::vector<Target> config_targets();
std::vector<Target> table_targets();
std::vector<Target> text_targets();
std::vector<Target> request_targets();
std::vector<Target> all_targets();

/// Whether the target took the input, and did not refuse it.
bool accepts(const Target& target, std::string_view input);

/// The files anywhere below a folder of tests/fixtures whose names end so, in order, and their contents.
std::vector<std::filesystem::path> fixture_paths(std::string_view folder, std::string_view ending);
Inputs fixture_files(std::string_view folder, std::string_view ending);

inline std::string little_endian(uint64_t value, size_t bytes) {
  return {reinterpret_cast<const char*>(&value), bytes};
}

/// The item that a number counts, going round as often as it takes.
const auto& pick(const auto& items, const Json& number) {
  return *std::next(std::begin(items), static_cast<int>(static_cast<size_t>(number.integer()) % std::size(items)));
}

/// Loads a model, and runs it on a few tokens.
void use_model(const std::filesystem::path& model, const std::vector<std::string>& adapters = {});

/// Writes a file in a folder that lasts as long as the process.
std::filesystem::path scratch_file(std::string_view name, std::string_view contents);

}  // namespace treadle::fuzz
