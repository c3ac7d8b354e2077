#pragma once

#include <filesystem>

namespace treadle::compress {

/// An unused name in a folder. Whatever has it at the end is removed, but a file that was mapped stays readable.
class ScratchPath {
 public:
  explicit ScratchPath(const std::filesystem::path& folder);
  ScratchPath(const ScratchPath&) = delete;
  ScratchPath& operator=(const ScratchPath&) = delete;
  ~ScratchPath();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace treadle::compress
