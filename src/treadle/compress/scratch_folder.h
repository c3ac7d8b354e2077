#pragma once

#include <filesystem>

namespace treadle::compress {

/// A new folder, which is removed with all that it holds. A file that was mapped meanwhile stays readable.
class ScratchFolder {
 public:
  explicit ScratchFolder(const std::filesystem::path& parent);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace treadle::compress
