#include "treadle/io/table/zip.h"

#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/io/file_names.h"

namespace treadle::io {
namespace {

constexpr uint64_t in_extension = 0xFFFFFFFF;  // in a field whose value is in the 64-bit extension
constexpr uint64_t stored = 0;
constexpr uint64_t deflated = 8;
constexpr uint64_t best_deflate_ratio = 1032;

bool inflate_exactly(std::string_view packed, std::string& contents) {
  z_stream stream = {};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) return false;
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
  stream.avail_in = packed.size();
  stream.next_out = reinterpret_cast<Bytef*>(contents.data());
  stream.avail_out = contents.size();
  const bool whole = inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_out == 0;
  inflateEnd(&stream);
  return whole;
}

}  // namespace

ZipArchive::ZipArchive(std::string_view bytes, std::string source) : bytes_(bytes), source_(std::move(source)) {
  const size_t end = bytes.rfind("PK\5\6");
  if (end == std::string_view::npos) report_damage();
  uint64_t at = number(end + 16, 4);
  if (at == in_extension) at = number(number(end - 12, 8) + 48, 8);
  while (part(at, 4) == "PK\1\2") at = read_entry(at);
}

uint64_t ZipArchive::read_entry(uint64_t at) {
  Member member = {.size = number(at + 24, 4),
                   .packed_size = number(at + 20, 4),
                   .start = number(at + 42, 4),
                   .method = number(at + 10, 2),
                   .checksum = number(at + 16, 4)};
  std::string name = lower_case(part(at + 46, number(at + 28, 2)));
  std::ranges::replace(name, '\\', '/');
  uint64_t extra = at + 46 + name.size();
  const uint64_t extras_end = extra + number(at + 30, 2);
  for (; extra + 4 <= extras_end; extra += 4 + number(extra + 2, 2)) {
    if (number(extra, 2) != 1) continue;
    uint64_t next = extra + 4;
    for (uint64_t* field : {&member.size, &member.packed_size, &member.start}) {
      if (*field == in_extension) *field = number(std::exchange(next, next + 8), 8);
    }
  }
  members_[name] = member;
  return extras_end + number(at + 32, 2);
}

std::optional<std::string> ZipArchive::read(std::string_view name) const {
  const auto found = members_.find(lower_case(name));
  if (found == members_.end()) return std::nullopt;
  const Member& member = found->second;
  if (member.size > max_member_bytes) {
    fail(ErrorKind::limit, "{}: {} unpacks to {}, past the limit of {}. Save the sheet as CSV.", source_,
         printable(name), readable_bytes(member.size), readable_bytes(max_member_bytes));
  }
  if (part(member.start, 4) != "PK\3\4") report_damage();
  const std::string_view packed =
      part(member.start + 30 + number(member.start + 26, 2) + number(member.start + 28, 2), member.packed_size);
  if (member.size / best_deflate_ratio > packed.size()) report_damage();
  std::string contents = member.method == stored ? std::string(packed) : std::string(member.size, '\0');
  if (member.method != stored && (member.method != deflated || !inflate_exactly(packed, contents))) report_damage();
  if (crc32_z(0, reinterpret_cast<const Bytef*>(contents.data()), contents.size()) != member.checksum) report_damage();
  return contents;
}

std::string_view ZipArchive::part(uint64_t at, uint64_t size) const {
  if (at > bytes_.size() || size > bytes_.size() - at) report_damage();
  return bytes_.substr(at, size);
}

uint64_t ZipArchive::number(uint64_t at, int size) const {
  uint64_t value = 0;
  std::memcpy(&value, part(at, size).data(), size);
  return value;
}

void ZipArchive::report_damage() const {
  fail(ErrorKind::invalid_data, "{} is damaged or cut short. Save or copy it again.", source_);
}

}  // namespace treadle::io
