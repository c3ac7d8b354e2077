#include <algorithm>
#include <cstring>

#include "treadle/base/file.h"
#include "treadle/base/format.h"
#include "treadle/io/apr.h"
#include "treadle/io/apr_layout.h"
#include "treadle/io/file_names.h"

namespace treadle {
namespace {

namespace apr = io::apr;
using Tensors = std::map<std::string, Tensor>;

template <class Number>
void append(std::string& bytes, uint64_t value) {
  const auto number = static_cast<Number>(value);
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

uint8_t code_of(const std::string& name, const Tensor& tensor) {
  const auto* code = std::ranges::find_if(
      apr::codes, [&](const apr::Code& row) { return row.written && row.dtype == tensor.dtype(); });
  if (!tensor.defined() || code == apr::codes.end()) {
    fail(ErrorKind::unsupported, "Tensor {} is {}, but .apr holds f32, f16, bf16, q4_k, q6_k, f64, i32 and i64.",
         io::printable(name), to_string(tensor));
  }
  if (name.size() > apr::max_name_bytes || tensor.rank() > apr::max_rank) {
    fail(ErrorKind::limit,
         "Tensor {} cannot go into .apr, where a name has at most {} bytes and a shape {} dimensions.",
         io::printable(name), apr::max_name_bytes, apr::max_rank);
  }
  return code->number;
}

/// A map's order is the bytewise one that the format demands.
std::string index_of(const Tensors& tensors) {
  std::string index;
  uint64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const uint8_t code = code_of(name, tensor);
    append<uint16_t>(index, name.size());
    index += name;
    append<uint8_t>(index, code);
    append<uint8_t>(index, tensor.rank());
    for (const int64_t size : tensor.shape()) append<uint64_t>(index, size);
    append<uint64_t>(index, offset);
    append<uint64_t>(index, tensor.bytes());
    offset += apr::padded(tensor.bytes());
  }
  return index;
}

std::string header_of(const Tensors& tensors, uint64_t metadata_bytes, uint64_t index_bytes) {
  const bool quantized =
      std::ranges::any_of(tensors, [](const auto& item) { return is_quantized(item.second.dtype()); });
  const uint64_t index_start = apr::header_bytes + apr::padded(metadata_bytes);
  std::string header(apr::magic);
  append<uint8_t>(header, 2);
  append<uint8_t>(header, 0);
  append<uint16_t>(header, apr::row_major_flag | (quantized ? apr::quantized_flag : 0));
  append<uint32_t>(header, tensors.size());
  append<uint64_t>(header, apr::header_bytes);
  append<uint32_t>(header, metadata_bytes);
  append<uint64_t>(header, index_start);
  append<uint64_t>(header, index_start + apr::padded(index_bytes));
  header.resize(apr::header_bytes);
  const uint32_t checksum = apr::header_checksum(header);
  std::memcpy(&header[apr::header_checksum_at], &checksum, sizeof checksum);
  return header;
}

}  // namespace

void write_apr(const std::filesystem::path& path, const Json& metadata, const Tensors& tensors) {
  metadata.object("The metadata of " + path.string());
  const std::string text = metadata.dump();
  if (text.size() > apr::max_metadata_bytes) {
    fail(ErrorKind::limit, "{} would have {} of metadata, but .apr allows {}.", path.string(),
         readable_bytes(text.size()), readable_bytes(apr::max_metadata_bytes));
  }
  const std::string index = index_of(tensors);

  AtomicFile file(path);
  uint32_t checksum = 0;
  const auto write_part = [&](std::string part) {
    part.resize(apr::padded(part.size()));
    checksum = apr::checksum(part, checksum);
    file.write(part);
  };
  write_part(header_of(tensors, text.size(), index.size()));
  write_part(text);
  write_part(index);
  for (const auto& [name, tensor] : tensors) {
    std::string bytes(apr::padded(tensor.bytes()), '\0');
    tensor.read_bytes(std::as_writable_bytes(std::span(bytes).first(tensor.bytes())));
    write_part(std::move(bytes));
  }
  std::string footer;
  append<uint32_t>(footer, checksum);
  file.write(footer);
  file.commit();
}

}  // namespace treadle
