#include "treadle/io/gguf_writer.h"

#include <algorithm>
#include <set>

#include "treadle/base/format.h"
#include "treadle/io/gguf_header.h"
#include "treadle/io/gguf_layout.h"

namespace treadle {
namespace {

using io::ValueType;

template <class Number>
void put(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void put_text(std::string& bytes, std::string_view text) {
  put<uint64_t>(bytes, text.size());
  bytes += text;
}

ValueType type_of(const Json& value, ValueType integers) {
  if (value.is_bool()) return ValueType::boolean;
  if (value.is_integer()) return integers;
  if (value.is_number()) return ValueType::f32;
  return value.is_array() ? ValueType::array : ValueType::string;
}

template <class Integer>
void put_integer(std::string& bytes, int64_t value, std::string_view key) {
  if (!std::in_range<Integer>(value)) fail(ErrorKind::limit, "{} is {}, which GGUF's 32 bits cannot hold.", key, value);
  put(bytes, static_cast<Integer>(value));
}

void put_value(std::string& bytes, ValueType type, const Json& value, std::string_view key) {
  switch (type) {
    case ValueType::boolean: return put<uint8_t>(bytes, value.boolean(key));
    case ValueType::u8: return put_integer<uint8_t>(bytes, value.integer(key), key);
    case ValueType::u32: return put_integer<uint32_t>(bytes, value.integer(key), key);
    case ValueType::i32: return put_integer<int32_t>(bytes, value.integer(key), key);
    case ValueType::f32: return put(bytes, static_cast<float>(value.number(key)));
    case ValueType::string: return put_text(bytes, value.string(key));
    default: break;
  }
  const Json::Array& items = value.array(key);
  const ValueType integers = key.ends_with(".precompiled_charsmap") ? ValueType::u8 : ValueType::i32;
  const ValueType item_type = items.empty() ? ValueType::string : type_of(items[0], integers);
  put(bytes, item_type);
  put<uint64_t>(bytes, items.size());
  for (const Json& item : items) put_value(bytes, item_type, item, key);
}

uint64_t padding_after(uint64_t bytes) { return -bytes % io::usual_alignment; }

/// Returns the bytes of its values.
uint64_t put_description(std::string& bytes, const OutgoingTensor& tensor, uint64_t offset) {
  const auto& [shape, dtype] = tensor.spec;
  const auto* type = std::ranges::find(io::tensor_types, name(dtype), &io::TensorType::name);
  if (type == io::tensor_types.end() || shape.size() > 4 || (shape.empty() ? 1 : shape.back()) % type->values != 0) {
    fail(ErrorKind::unsupported, "Tensor {} is {} {}, which GGUF cannot hold.", tensor.name, name(dtype),
         to_string(shape));
  }
  put_text(bytes, tensor.name);
  put<uint32_t>(bytes, shape.size());
  for (size_t i = shape.size(); i > 0; --i) put<int64_t>(bytes, shape[i - 1]);  // stored innermost first
  put(bytes, type->id);
  put(bytes, offset);
  return byte_size(dtype, element_count(shape));
}

}  // namespace

GgufMetadata GgufMetadata::of_file(const std::filesystem::path& path) { return of(io::WeightFile(path)); }

GgufMetadata GgufMetadata::of_header(std::string_view header, const std::filesystem::path& source) {
  return of(io::WeightFile(source, header));
}

GgufMetadata GgufMetadata::of(const io::WeightFile& file) {
  GgufMetadata metadata;
  for (const auto& [key, value] : io::read_encoded_values(file)) {
    if (!key.starts_with("split.") && key != "general.alignment") metadata.encoded_.emplace_back(key, value);
  }
  return metadata;
}

void GgufMetadata::set(std::string_view key, const Json& value) {
  const ValueType type = type_of(value, ValueType::u32);
  std::string bytes;
  put(bytes, type);
  put_value(bytes, type, value, key);
  const auto found = std::ranges::find(encoded_, key, &decltype(encoded_)::value_type::first);
  (found != encoded_.end() ? *found : encoded_.emplace_back(key, "")).second = std::move(bytes);
}

void GgufMetadata::erase_starting_with(std::string_view prefix) {
  std::erase_if(encoded_, [prefix](const auto& member) { return member.first.starts_with(prefix); });
}

Json GgufMetadata::decoded(const std::filesystem::path& source) const {
  return io::read_gguf_header(io::WeightFile(source, header())).metadata;
}

std::string GgufMetadata::header(uint64_t tensors) const {
  std::string bytes = "GGUF";
  put<uint32_t>(bytes, 3);
  put<uint64_t>(bytes, tensors);
  put<uint64_t>(bytes, encoded_.size());
  for (const auto& [key, value] : encoded_) {
    put_text(bytes, key);
    bytes += value;
  }
  return bytes;
}

int64_t write_gguf(AtomicFile& file, const GgufMetadata& metadata, const std::vector<OutgoingTensor>& tensors) {
  std::string header = metadata.header(tensors.size());
  std::set<std::string_view> names;
  uint64_t data_bytes = 0;
  for (const OutgoingTensor& tensor : tensors) {
    if (!names.insert(tensor.name).second) {
      fail(ErrorKind::invalid_argument, "write_gguf: the name {} is taken.", tensor.name);
    }
    data_bytes += put_description(header, tensor, data_bytes);
    data_bytes += padding_after(data_bytes);
  }
  header.append(padding_after(header.size()), '\0');
  file.write(header);
  for (const OutgoingTensor& tensor : tensors) {
    write_values(file, tensor);
    file.write(std::string(padding_after(byte_size(tensor.spec.dtype, element_count(tensor.spec.shape))), '\0'));
  }
  return static_cast<int64_t>(header.size() + data_bytes);
}

}  // namespace treadle
