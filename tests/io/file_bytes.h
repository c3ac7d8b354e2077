#pragma once

// Files put together by hand, from the descriptions of their formats.

#include <zlib.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace treadle::testing::file_bytes {

template <class Number>
std::string raw(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}
inline std::string u32(uint32_t number) { return raw(number); }
inline std::string u64(uint64_t number) { return raw(number); }
inline std::string counted(const std::string& text) { return u64(text.size()) + text; }

inline std::string gguf(uint64_t tensors, uint64_t keys, const std::string& rest, uint32_t version = 3) {
  return "GGUF" + u32(version) + u64(tensors) + u64(keys) + rest + std::string(256, '\0');
}

inline std::string gguf_tensor(const std::string& name, const std::vector<uint64_t>& sizes, uint32_t type,
                               uint64_t offset) {
  std::string bytes = counted(name) + u32(sizes.size());
  for (const uint64_t size : sizes) bytes += u64(size);
  return bytes + u32(type) + u64(offset);
}

inline std::string safetensors(const std::string& members) {
  return counted("{" + members + "}") + std::string(16, '\0');
}

inline std::string member(const std::string& name, const std::string& shape, const std::string& offsets,
                          const std::string& dtype = "F32") {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
}

inline std::string u16(uint16_t number) { return raw(number); }

inline std::string crc(const std::string& bytes) {
  return u32(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

inline std::string padded(std::string bytes) { return bytes.append(-bytes.size() % 64, '\0'); }

inline std::string apr_header(uint32_t tensors, uint32_t metadata_bytes, uint64_t index_start, uint64_t data_start,
                              uint16_t flags = 0) {
  const std::string fields = std::string("APR\0\2\0", 6) + u16(flags) + u32(tensors) + u64(64) + u32(metadata_bytes) +
                             u64(index_start) + u64(data_start);
  return padded(fields + crc(fields + std::string(20, '\0')));
}

inline std::string apr_entry(const std::string& name, uint8_t code, const std::vector<uint64_t>& sizes, uint64_t bytes,
                             uint64_t offset = 0) {
  std::string entry = u16(name.size()) + name + raw(code) + raw<uint8_t>(sizes.size());
  for (const uint64_t size : sizes) entry += u64(size);
  return entry + u64(offset) + u64(bytes);
}

/// With one tensor, and without the footer.
inline std::string apr(const std::string& entry, const std::string& data, const std::string& metadata = "{}") {
  const uint64_t index_start = 64 + padded(metadata).size();
  return apr_header(1, metadata.size(), index_start, index_start + padded(entry).size()) + padded(metadata) +
         padded(entry) + data;
}

using Members = std::map<std::string, std::string>;

/// Uncompressed. `wide` puts sizes and places in the 64-bit extension.
inline std::string zip(const Members& members, bool wide = false) {
  std::string files;
  std::string directory;
  const auto narrow = [wide](size_t value) { return u32(wide ? UINT32_MAX : value); };
  for (const auto& [name, text] : members) {
    const std::string shared =
        u16(20) + u32(0) + u32(0) + crc(text) + narrow(text.size()) + narrow(text.size()) + u16(name.size());
    const std::string other = u16(0x5455) + u16(5) + "times";
    const std::string extra =
        wide ? other + u16(1) + u16(24) + u64(text.size()) + u64(text.size()) + u64(files.size()) : other;
    directory += "PK\1\2" + u16(20) + shared + u16(extra.size()) + u16(4) + u64(0) + narrow(files.size()) + name +
                 extra + "note";
    files += "PK\3\4" + shared + u16(other.size()) + name + other + text;
  }
  const std::string counts = u64(members.size()) + u64(members.size()) + u64(directory.size()) + u64(files.size());
  const std::string wide_end = "PK\6\6" + u64(44) + u32(45) + u64(0) + counts + "PK\6\7" + u32(0) +
                               u64(files.size() + directory.size()) + u32(1);
  return files + directory + (wide ? wide_end : "") + "PK\5\6" + u32(0) + u16(members.size()) + u16(members.size()) +
         u32(directory.size()) + narrow(files.size()) + u16(0);
}

/// The members of a workbook whose first sheet has this inside its `worksheet`. `more` lists further sheets.
inline Members workbook(const std::string& sheet, const std::string& more = "") {
  return {{"_rels/.rels",
           R"(<Relationships><Relationship Type="x/officeDocument" Target="xl/workbook.xml"/></Relationships>)"},
          {"xl/workbook.xml", R"(<workbook><sheets><sheet name="Data" r:id="a"/>)" + more + "</sheets></workbook>"},
          {"xl/_rels/workbook.xml.rels", R"(<Relationships><Relationship Id="a" Target="sheet.xml"/>
              <Relationship Type="x/styles" Target="styles.xml"/>
              <Relationship Type="x/sharedStrings" Target="strings.xml"/></Relationships>)"},
          {"xl/styles.xml", "<styleSheet/>"},
          {"xl/strings.xml", "<sst><si><t>name</t></si></sst>"},
          {"xl/sheet.xml", "<worksheet>" + sheet + "</worksheet>"}};
}

}  // namespace treadle::testing::file_bytes
