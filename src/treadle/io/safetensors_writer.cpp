#include "treadle/io/safetensors_writer.h"

#include <algorithm>
#include <cctype>
#include <set>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/json.h"

namespace treadle {
namespace {

std::string stored_dtype(const OutgoingTensor& tensor) {
  const DType dtype = tensor.spec.dtype;
  if (is_quantized(dtype) || dtype == DType::c128) {
    fail(ErrorKind::unsupported, "Tensor {} is {}, which safetensors cannot hold.", tensor.name, name(dtype));
  }
  std::string text(dtype == DType::boolean ? "bool" : name(dtype));
  for (char& letter : text) letter = static_cast<char>(std::toupper(letter));
  return text;
}

std::string header_of(const std::vector<const OutgoingTensor*>& tensors, const SafetensorsMetadata& metadata) {
  Json::Object header;
  std::set<std::string_view> names = {"__metadata__"};
  if (!metadata.empty()) header.emplace_back("__metadata__", Json::Object(metadata.begin(), metadata.end()));
  int64_t end = 0;
  for (const OutgoingTensor* tensor : tensors) {
    if (!names.insert(tensor->name).second) {
      fail(ErrorKind::invalid_argument, "write_safetensors: the name {} is taken.", tensor->name);
    }
    const int64_t begin = std::exchange(end, end + byte_size(tensor->spec.dtype, element_count(tensor->spec.shape)));
    header.emplace_back(tensor->name, Json::Object{{"dtype", stored_dtype(*tensor)},
                                                   {"shape", Json::array_of(tensor->spec.shape)},
                                                   {"data_offsets", Json::Array{begin, end}}});
  }
  std::string text = Json(std::move(header)).dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  return text;
}

}  // namespace

OutgoingTensor OutgoingTensor::of(std::string name, const Tensor& tensor) {
  return {.name = std::move(name), .spec = {tensor.shape(), tensor.dtype()}, .fetch = [tensor] { return tensor; }};
}

Tensor fetch_on_host(const OutgoingTensor& tensor) {
  Tensor values = tensor.fetch();
  if (values.shape() != tensor.spec.shape || values.dtype() != tensor.spec.dtype) {
    fail(ErrorKind::invalid_argument, "write_values: tensor {} was declared as {} {}, but is {}.", tensor.name,
         name(tensor.spec.dtype), to_string(tensor.spec.shape), to_string(values));
  }
  if (values.storage()->backend == nullptr && values.is_contiguous()) return values;
  Tensor copy = Tensor::on_host(tensor.spec);
  values.read_bytes({copy.host_data(), static_cast<size_t>(copy.bytes())});
  return copy;
}

void write_values(AtomicFile& file, const OutgoingTensor& tensor) {
  const Tensor values = fetch_on_host(tensor);
  file.write(std::span<const std::byte>(values.host_data(), values.bytes()));
}

void write_safetensors(AtomicFile& file, const std::vector<OutgoingTensor>& tensors,
                       const SafetensorsMetadata& metadata) {
  // The format allows no gaps, so the widest values come first to keep every tensor aligned.
  std::vector<const OutgoingTensor*> ordered;
  for (const OutgoingTensor& tensor : tensors) ordered.push_back(&tensor);
  std::ranges::sort(ordered, {},
                    [](const auto* tensor) { return std::pair(-block_bytes(tensor->spec.dtype), tensor); });

  const std::string header = header_of(ordered, metadata);
  const uint64_t length = header.size();
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(header);
  for (const OutgoingTensor* tensor : ordered) write_values(file, *tensor);
}

void write_safetensors(const std::filesystem::path& path, const std::vector<OutgoingTensor>& tensors,
                       const SafetensorsMetadata& metadata) {
  AtomicFile file(path);
  write_safetensors(file, tensors, metadata);
  file.commit();
}

}  // namespace treadle
