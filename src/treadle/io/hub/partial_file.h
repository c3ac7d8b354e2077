#pragma once

#include <filesystem>

#include "treadle/base/append_file.h"
#include "treadle/io/hub/http.h"
#include "treadle/io/hub/listing.h"

namespace treadle::hub {

/// A download on disk, with the running hash of all that it holds.
class PartialFile {
 public:
  /// Takes up what an earlier download left at `path`.
  PartialFile(const std::filesystem::path& path, const RemoteFile& expected);

  uint64_t size() const { return file_.size(); }

  void append(std::string_view bytes);
  void clear();
  /// Whether the hash is the expected one. The contents are then on the disk, or else discarded.
  bool verify();

 private:
  const RemoteFile& expected_;
  AppendFile file_;
  Digest digest_;
};

}  // namespace treadle::hub
