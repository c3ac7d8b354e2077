#pragma once

#include <filesystem>
#include <list>
#include <string_view>

#include "treadle/base/file.h"

namespace treadle {

/// In a folder without config.json, this file says that the others are what an interrupted save left.
inline constexpr std::string_view unfinished_mark = ".treadle-unfinished";

/// Files that belong together. None replaces an older one before all are written, so a full disk loses nothing.
class StagedFolder {
 public:
  /// Makes the folder if it must.
  explicit StagedFolder(std::filesystem::path folder);

  /// The name may begin with a folder.
  AtomicFile& add(std::string_view name);
  /// In the order of adding.
  void commit();

 private:
  std::filesystem::path folder_;
  std::list<AtomicFile> files_;
};

}  // namespace treadle
