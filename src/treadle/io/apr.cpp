#include "treadle/io/apr.h"

#include <algorithm>
#include <cstring>

#include "treadle/base/format.h"
#include "treadle/io/apr_formats.h"
#include "treadle/io/apr_layout.h"
#include "treadle/io/file_names.h"
#include "treadle/io/weight_file.h"

namespace treadle {
namespace {

namespace apr = io::apr;

/// Reads a file's fields in turn, never past its end.
class Cursor {
 public:
  Cursor(const io::WeightFile& file, std::string_view part, uint64_t at) : file_(file), part_(part), at_(at) {}

  std::string_view bytes(uint64_t size) {
    file_.require_bytes(part_, at_, size);
    at_ += size;
    return file_.bytes().substr(at_ - size, size);
  }

  template <class Number>
  Number number() {
    Number value;
    std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
    return value;
  }

  uint64_t at() const { return at_; }

 private:
  const io::WeightFile& file_;
  std::string_view part_;
  uint64_t at_;
};

struct Header {
  uint32_t tensors = 0;
  uint64_t metadata_start = 0;
  uint32_t metadata_bytes = 0;
  uint64_t index_start = 0;
  uint64_t data_start = 0;
};

[[noreturn]] void refuse(const io::WeightFile& file, std::string_view what) {
  fail(ErrorKind::unsupported, "{} is {}. Treadle reads plain .apr files of version 2.", file.path().string(), what);
}

[[noreturn]] void report_damage(const io::WeightFile& file, std::string_view what) {
  fail(ErrorKind::invalid_data, "{}: {}. The file is damaged.", file.path().string(), what);
}

void check_magic(const io::WeightFile& file) {
  const std::string_view magic = file.bytes().substr(0, 4);
  if (magic == "APRN") refuse(file, "an APRN container, of version 1");
  if (magic == "APR1" || magic == "APR2") refuse(file, formatted("an older {} container", magic));
  if (magic != apr::magic) refuse(file, "no .apr container");
}

void check_flags(const io::WeightFile& file, uint16_t flags) {
  constexpr auto refused = std::to_array<std::pair<uint16_t, std::string_view>>({
      {0x0001, "compressed with LZ4"},
      {0x0002, "compressed with Zstandard"},
      {0x0004, "encrypted"},
      {0x0008, "signed"},
      {0x0010, "one shard of several"},
      {0x0800, "column-major"},
  });
  for (const auto& [flag, what] : refused) {
    if ((flags & flag) != 0) refuse(file, what);
  }
}

Header read_header(const io::WeightFile& file) {
  check_magic(file);
  file.require_bytes("the header", 0, apr::header_bytes);
  Cursor cursor(file, "the header", apr::magic.size());
  const int major = cursor.number<uint8_t>();
  const int minor = cursor.number<uint8_t>();
  if (major != 2) refuse(file, formatted("an APR container of version {}.{}", major, minor));
  const auto flags = cursor.number<uint16_t>();
  const Header header = {.tensors = cursor.number<uint32_t>(),
                         .metadata_start = cursor.number<uint64_t>(),
                         .metadata_bytes = cursor.number<uint32_t>(),
                         .index_start = cursor.number<uint64_t>(),
                         .data_start = cursor.number<uint64_t>()};
  if (cursor.number<uint32_t>() != apr::header_checksum(file.bytes())) {
    report_damage(file, "the header does not match its checksum");
  }
  check_flags(file, flags);
  if (header.metadata_bytes > apr::max_metadata_bytes) {
    fail(ErrorKind::limit, "{} has {} of metadata, past the limit of {}.", file.path().string(),
         readable_bytes(header.metadata_bytes), readable_bytes(apr::max_metadata_bytes));
  }
  if (header.tensors > apr::max_tensors) {
    fail(ErrorKind::limit, "{} has {} tensors, past the limit of {}.", file.path().string(),
         with_commas(header.tensors), with_commas(apr::max_tensors));
  }
  file.require_bytes("the index", header.data_start, 0);
  return header;
}

/// The dtype's name, or that of a format which only .apr has.
std::string format_of(const io::WeightFile& file, const TensorEntry& entry, uint8_t code) {
  const int64_t values = file.count_values(entry);
  const int64_t width = entry.shape.empty() ? 1 : entry.shape.back();
  bool known = false;
  for (const apr::Code& row : apr::codes) {
    if (row.number != code) continue;
    known = true;
    const bool fits = width % block_values(row.dtype) == 0 && entry.bytes % block_bytes(row.dtype) == 0 &&
                      entry.bytes / block_bytes(row.dtype) == values / block_values(row.dtype);
    if (fits) return std::string(name(row.dtype));
  }
  if (const auto own = apr::own_format(code, entry, values)) return std::string(*own);
  known = known || code == 9 || code == 128 || code == 129;
  const std::string tensor = "tensor " + io::printable(entry.name);
  if (!known) report_damage(file, formatted("{} has the unknown dtype {}", tensor, code));
  report_damage(file, formatted("{} has {} bytes, which do not suit the shape {} and the dtype {}", tensor, entry.bytes,
                                to_string(entry.shape), code));
}

std::vector<io::DeclaredTensor> read_index(const io::WeightFile& file, const Header& header) {
  Cursor cursor(file, "the index", header.index_start);
  if (header.tensors > 0 && Cursor(cursor).bytes(2) == "[{") refuse(file, "an APR container with an index in JSON");
  std::vector<io::DeclaredTensor> tensors;
  for (uint32_t i = 0; i < header.tensors; ++i) {
    TensorEntry entry = {.name = std::string(cursor.bytes(cursor.number<uint16_t>()))};
    const auto code = cursor.number<uint8_t>();
    entry.shape.resize(cursor.number<uint8_t>());
    for (int64_t& size : entry.shape) size = cursor.number<int64_t>();
    const auto offset = cursor.number<uint64_t>();
    entry.bytes = cursor.number<int64_t>();
    if (cursor.at() > header.data_start) report_damage(file, "the index runs into the data");
    if (entry.name.size() > apr::max_name_bytes || entry.shape.size() > apr::max_rank) {
      report_damage(file, formatted("tensor {} has a name of more than {} bytes or a shape of more than {} dimensions",
                                    io::printable(entry.name), apr::max_name_bytes, apr::max_rank));
    }
    if (offset % 64 != 0) report_damage(file, formatted("tensor {} is not aligned", io::printable(entry.name)));
    entry.format = format_of(file, entry, code);
    tensors.push_back({.entry = std::move(entry), .offset = offset});
  }
  return tensors;
}

/// One other writer leaves the footer out, so the file may also end where the data does, padded or not.
void check_footer(const io::WeightFile& file, uint64_t data_end) {
  const uint64_t footer = apr::padded(data_end);
  const uint64_t size = file.bytes().size();
  if (size == data_end || size == footer) return;
  const auto stored = Cursor(file, "the checksum", footer).number<uint32_t>();
  if (size > footer + sizeof stored) report_damage(file, formatted("{} bytes follow its end", size - footer - 4));
  constexpr uint64_t slice = 8 << 20;  // what is resident at a time
  uint32_t sum = 0;
  for (uint64_t at = 0; at < footer; at += slice) {
    sum = apr::checksum(file.bytes().substr(at, std::min(slice, footer - at)), sum);
    file.release(at, slice);
  }
  if (stored != sum) report_damage(file, "the contents do not match their checksum");
}

}  // namespace

AprFile::AprFile(const std::filesystem::path& path, Verify verify) : TensorFile(path) {
  const io::WeightFile file(path);
  const Header header = read_header(file);
  std::vector<io::DeclaredTensor> declared = read_index(file, header);
  uint64_t data_bytes = 0;  // a sum that wraps belongs to a tensor that `place` refuses
  for (const auto& [entry, offset] : declared) data_bytes = std::max(data_bytes, offset + entry.bytes);
  for (TensorEntry& entry : file.place(declared, header.data_start)) add(std::move(entry));
  for (const auto& [entry, offset] : declared) {
    if (!find_dtype(entry.format)) encoded_[entry.name] = file.view(header.data_start + offset, entry.bytes);
  }
  if (verify == Verify::all) check_footer(file, header.data_start + data_bytes);

  const std::string source = "The metadata of " + path.string();
  metadata_ = io::parse_bounded_json(Cursor(file, "the metadata", header.metadata_start).bytes(header.metadata_bytes),
                                     source, apr::max_metadata_values);
  metadata_.object(source);
  file.release(0, header.data_start);
}

Tensor AprFile::values(const TensorEntry& entry) const {
  if (entry.data.defined()) return entry.data;
  const Tensor& bytes = encoded_.at(entry.name);
  Tensor decoded = apr::decode(entry, bytes.host_data());
  const Storage& storage = *bytes.storage();
  static_cast<const HostBuffer&>(*storage.buffer).release(storage.offset, storage.size);
  return decoded;
}

}  // namespace treadle
