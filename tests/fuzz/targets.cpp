#include "fuzz/targets.h"

#include <algorithm>

#include "support/files.h"
#include "treadle/base/error.h"
#include "treadle/base/file.h"
#include "treadle/server/http/message.h"

namespace treadle::fuzz {

std::vector<Target> all_targets() {
  std::vector<Target> all;
  for (const auto& group : {weight_targets(), config_targets(), table_targets(), text_targets(), request_targets()}) {
    all.insert(all.end(), group.begin(), group.end());
  }
  return all;
}

bool accepts(const Target& target, std::string_view input) {
  try {
    target.read(input);
    return true;
  } catch (const Error&) {
    return false;
  } catch (const server::HttpError&) {
    return false;
  }
}

std::vector<std::filesystem::path> fixture_paths(std::string_view folder, std::string_view ending) {
  std::vector<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(testing::fixture(folder))) {
    if (entry.is_regular_file() && entry.path().string().ends_with(ending)) paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
}

Inputs fixture_files(std::string_view folder, std::string_view ending) {
  Inputs contents;
  for (const auto& path : fixture_paths(folder, ending)) contents.push_back(read_file(path));
  return contents;
}

std::filesystem::path scratch_file(std::string_view name, std::string_view contents) {
  static const testing::TemporaryFolder folder;
  return folder.write(name, contents);
}

}  // namespace treadle::fuzz
