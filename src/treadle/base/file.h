#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace treadle {

/// A whole file, mapped for reading.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

  /// Takes the pages around a range out of this process's resident memory. Reading them again brings them back.
  void release(size_t offset, size_t size) const;

 private:
  std::span<const std::byte> bytes_;
};

/// A file that appears under its name only when whole. Without `commit`, whatever had that name is left as it was.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void commit();

 private:
  std::filesystem::path path_;
  std::string temporary_;  // empty where the target is a device or a pipe, which cannot be replaced
  int descriptor_ = -1;
};

/// Replaces a file's contents atomically.
void write_file(const std::filesystem::path& path, std::string_view contents);

inline constexpr size_t max_text_bytes = size_t{1} << 30;

/// The bytes of a file or a pipe, up to `max_text_bytes`.
std::string read_file(const std::filesystem::path& path);
std::string read_standard_input();

/// Text as its author meant it: a byte-order mark is dropped, UTF-16 with one becomes UTF-8, and CRLF becomes LF.
/// Errors begin with `source`.
std::string clean_text(std::string_view bytes, std::string_view source);

inline std::string read_text(const std::filesystem::path& path) { return clean_text(read_file(path), path.string()); }

}  // namespace treadle
