#include "support/files.h"

#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <string>

#include "treadle/base/system.h"

namespace treadle::testing {

std::filesystem::path source_path(std::string_view relative) {
  // The variable lets a test program run on another machine than the one that built it.
  return std::filesystem::path(environment("TREADLE_SOURCE_DIR").value_or(TREADLE_SOURCE_DIR)) / relative;
}

std::filesystem::path fixture(std::string_view relative) { return source_path("tests/fixtures") / relative; }

std::optional<std::filesystem::path> shared_data(std::string_view relative) {
  const std::filesystem::path folder = source_path("../shared/data");
  if (!std::filesystem::is_directory(folder)) return std::nullopt;
  return folder / relative;
}

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "treadle-test-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make a temporary folder");
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(std::string_view relative, std::string_view contents) const {
  const std::filesystem::path file = path_ / relative;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << contents;
  return file;
}

}  // namespace treadle::testing
