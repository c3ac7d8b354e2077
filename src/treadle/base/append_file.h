#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace treadle {

/// A file that grows at its end, and keeps what it has when the process stops. It is created if it is absent.
class AppendFile {
 public:
  explicit AppendFile(std::filesystem::path path);
  AppendFile(const AppendFile&) = delete;
  AppendFile& operator=(const AppendFile&) = delete;
  ~AppendFile();

  uint64_t size() const { return size_; }

  void write(std::string_view bytes);
  void clear();
  /// Returns when the contents are on the disk.
  void sync();

 private:
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path path_;
  int descriptor_;
  uint64_t size_ = 0;
};

}  // namespace treadle
