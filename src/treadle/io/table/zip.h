#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace treadle::io {

/// The members of a zip archive in memory, which must outlive it.
class ZipArchive {
 public:
  static constexpr uint64_t max_member_bytes = uint64_t{1} << 30;

  ZipArchive(std::string_view bytes, std::string source);

  /// A member's contents, checked against its checksum. Case does not count in `name`.
  std::optional<std::string> read(std::string_view name) const;

 private:
  struct Member {
    uint64_t size = 0;
    uint64_t packed_size = 0;
    uint64_t start = 0;
    uint64_t method = 0;
    uint64_t checksum = 0;
  };

  std::string_view part(uint64_t at, uint64_t size) const;
  uint64_t number(uint64_t at, int size) const;
  /// Returns where the next entry begins.
  uint64_t read_entry(uint64_t at);
  [[noreturn]] void report_damage() const;

  std::string_view bytes_;
  std::string source_;
  std::map<std::string, Member> members_;
};

}  // namespace treadle::io
