#include <algorithm>
#include <cstring>

#include "treadle/base/file.h"
#include "treadle/base/format.h"
#include "treadle/base/json_file.h"
#include "treadle/io/apr.h"
#include "treadle/io/apr_formats.h"
#include "treadle/io/apr_layout.h"
#include "treadle/io/file_names.h"

namespace treadle {
namespace {

namespace apr = io::apr;
using Tensors = std::vector<OutgoingTensor>;

template <class Number>
void append(std::string& bytes, uint64_t value) {
  const auto number = static_cast<Number>(value);
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

uint8_t code_of(const OutgoingTensor& tensor) {
  const auto& [shape, dtype] = tensor.spec;
  const auto* code = std::ranges::find_if(
      apr::codes, [&](const apr::Code& row) { return row.written && row.dtype == tensor.spec.dtype; });
  if (code == apr::codes.end() && dtype != DType::q4_0) {
    fail(ErrorKind::unsupported, "Tensor {} is {}, but .apr holds f32, f16, bf16, q4_0, q4_k, q6_k, f64, i32 and i64.",
         io::printable(tensor.name), name(dtype));
  }
  if (tensor.name.size() > apr::max_name_bytes || shape.size() > apr::max_rank) {
    fail(ErrorKind::limit,
         "Tensor {} cannot go into .apr, where a name has at most {} bytes and a shape {} dimensions.",
         io::printable(tensor.name), apr::max_name_bytes, apr::max_rank);
  }
  return dtype == DType::q4_0 ? apr::q4_code : code->number;
}

std::string index_of(const Tensors& tensors) {
  std::string index;
  uint64_t offset = 0;
  for (const OutgoingTensor& tensor : tensors) {
    const uint8_t code = code_of(tensor);
    const int64_t bytes = byte_size(tensor.spec.dtype, element_count(tensor.spec.shape));
    append<uint16_t>(index, tensor.name.size());
    index += tensor.name;
    append<uint8_t>(index, code);
    append<uint8_t>(index, tensor.spec.shape.size());
    for (const int64_t size : tensor.spec.shape) append<uint64_t>(index, size);
    append<uint64_t>(index, offset);
    append<uint64_t>(index, bytes);
    offset += apr::padded(bytes);
  }
  return index;
}

/// On the host, with the bytes that the file will have.
Tensor stored_values(const OutgoingTensor& tensor) {
  Tensor values = fetch_on_host(tensor);
  if (values.dtype() != DType::q4_0) return values;
  Tensor reordered = Tensor::on_host({{values.bytes()}, DType::u8});
  apr::encode_q4(values, reordered.host_data());
  return reordered;
}

/// Refuses what the reader would, since a file that cannot be opened must not replace one that can.
std::string text_of(const Json& metadata) {
  constexpr std::string_view source = "The metadata of an .apr file";
  metadata.object(source);
  std::string text = metadata.dump();
  if (text.size() > apr::max_metadata_bytes) {
    fail(ErrorKind::limit, "The .apr file would have {} of metadata, past the limit of {}.",
         readable_bytes(text.size()), readable_bytes(apr::max_metadata_bytes));
  }
  parse_json(text, source, apr::max_metadata_values);
  return text;
}

std::string header_of(const Tensors& tensors, uint64_t metadata_bytes, uint64_t index_bytes) {
  const bool quantized =
      std::ranges::any_of(tensors, [](const OutgoingTensor& tensor) { return is_quantized(tensor.spec.dtype); });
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

int64_t write_apr(AtomicFile& file, const Json& metadata, Tensors tensors) {
  const std::string text = text_of(metadata);
  if (tensors.size() > apr::max_tensors) {
    fail(ErrorKind::limit, "An .apr file may have at most {} tensors.", with_commas(apr::max_tensors));
  }
  std::ranges::sort(tensors, {}, &OutgoingTensor::name);  // bytewise, as the format demands
  if (const auto twin = std::ranges::adjacent_find(tensors, {}, &OutgoingTensor::name); twin != tensors.end()) {
    fail(ErrorKind::invalid_argument, "write_apr: the name {} is taken.", twin->name);
  }
  const std::string index = index_of(tensors);

  uint32_t checksum = 0;
  uint64_t size = 0;
  const auto write_part = [&](std::string_view part) {
    const std::string padding(apr::padded(part.size()) - part.size(), '\0');
    checksum = apr::checksum(padding, apr::checksum(part, checksum));
    file.write(part);
    file.write(padding);
    size += apr::padded(part.size());
  };
  write_part(header_of(tensors, text.size(), index.size()));
  write_part(text);
  write_part(index);
  for (const OutgoingTensor& tensor : tensors) {
    const Tensor values = stored_values(tensor);
    write_part({reinterpret_cast<const char*>(values.host_data()), static_cast<size_t>(values.bytes())});
  }
  std::string footer;
  append<uint32_t>(footer, checksum);
  file.write(footer);
  return static_cast<int64_t>(size + footer.size());
}

void write_apr(const std::filesystem::path& path, const Json& metadata, const std::map<std::string, Tensor>& tensors) {
  Tensors outgoing;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) fail(ErrorKind::invalid_argument, "write_apr: tensor {} is undefined.", io::printable(name));
    outgoing.push_back(OutgoingTensor::of(name, tensor));
  }
  AtomicFile file(path);
  write_apr(file, metadata, std::move(outgoing));
  file.commit();
}

}  // namespace treadle
