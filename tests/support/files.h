#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace treadle::testing {

/// A path below the root of the checkout.
std::filesystem::path source_path(std::string_view relative);

/// A committed file below tests/fixtures.
std::filesystem::path fixture(std::string_view relative);

/// A public test file below ../shared/data, or nothing where that folder is absent.
std::optional<std::filesystem::path> shared_data(std::string_view relative);

/// A new folder that is removed with its contents.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

  /// Writes a file, making the folders that lead to it, and returns its path.
  std::filesystem::path write(std::string_view relative, std::string_view contents) const;

 private:
  std::filesystem::path path_;
};

}  // namespace treadle::testing
