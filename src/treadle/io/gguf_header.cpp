// "GGUF" | version | tensor count | key count | keys and values | tensor descriptions | padding | tensor data
#include "treadle/io/gguf_header.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>
#include <unordered_set>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/io/file_names.h"
#include "treadle/io/gguf_layout.h"

namespace treadle::io {
namespace {

constexpr uint64_t max_header_bytes = 128 << 20;
constexpr uint64_t max_keys = 1 << 16;
constexpr uint64_t max_tensors = 1 << 16;
constexpr uint64_t max_array_values = 1 << 22;  // in all; a vocabulary of 262,144 tokens with merges has 1.3 million
constexpr uint64_t max_name_bytes = 65535;
constexpr uint32_t max_rank = 4;
constexpr int max_array_depth = 8;

constexpr int64_t unknown_bytes = -1;

/// A tensor of a type that is not in the table reaches to the next tensor, or to the end of the data.
void measure_unknown_tensors(std::vector<DeclaredTensor>& tensors, uint64_t data_bytes) {
  std::set<uint64_t> bounds = {data_bytes};
  for (const DeclaredTensor& tensor : tensors) bounds.insert(tensor.offset);
  for (auto& [entry, offset] : tensors) {
    if (entry.bytes != unknown_bytes) continue;
    entry.bytes = offset < data_bytes ? static_cast<int64_t>(*bounds.upper_bound(offset) - offset) : 0;
  }
}

enum class Arrays { skip, keep };

class HeaderReader {
 public:
  HeaderReader(const WeightFile& file, Arrays arrays) : file_(file), keep_arrays_(arrays == Arrays::keep) {}

  GgufHeader read() {
    read_magic_and_version();
    const uint64_t tensor_count = read_count("tensors", max_tensors);
    Json metadata = read_metadata(read_count("metadata keys", max_keys));
    const uint64_t alignment = alignment_in(metadata);
    std::vector<DeclaredTensor> tensors;
    for (uint64_t i = 0; i < tensor_count; ++i) tensors.push_back(read_tensor(alignment));

    const uint64_t data_start = (position_ + alignment - 1) / alignment * alignment;
    measure_unknown_tensors(tensors, std::max<uint64_t>(file_.bytes().size(), data_start) - data_start);
    if (keep_arrays_) file_.release(0, position_);
    return {.metadata = std::move(metadata), .tensors = file_.place(std::move(tensors), data_start)};
  }

  /// After `read`.
  const EncodedValues& encoded_values() const { return encoded_; }

 private:
  [[noreturn]] void damaged(const std::string& problem, ErrorKind kind = ErrorKind::invalid_data) const {
    fail(kind, "{}: {} {}. The file is damaged: download it again.", file_.path().string(), subject_, problem);
  }

  std::string_view take(uint64_t size) {
    if (size > max_header_bytes - position_) {
      damaged(formatted("claims {} bytes, but a whole header may have {}", size, readable_bytes(max_header_bytes)),
              ErrorKind::limit);
    }
    file_.require_bytes(subject_, position_, size);
    return file_.bytes().substr(std::exchange(position_, position_ + size), size);
  }

  template <class Number>
  Number read_number() {
    Number number;
    std::memcpy(&number, take(sizeof number).data(), sizeof number);
    return number;
  }

  uint64_t read_count(std::string_view things, uint64_t most) {
    const auto count = read_number<uint64_t>();
    if (count > most)
      damaged(formatted("has a count of {} {}, past the limit of {}", count, things, most), ErrorKind::limit);
    return count;
  }

  std::string_view read_string() { return take(read_number<uint64_t>()); }
  std::string_view read_name() { return take(read_count("bytes in a name", max_name_bytes)); }

  void read_magic_and_version() {
    const std::string path = file_.path().string();
    const std::string_view magic = take(4);
    if (magic == "lmgg" || magic == "fmgg" || magic == "tjgg") {
      fail(ErrorKind::unsupported, "{} is in the GGML format that came before GGUF. Use a GGUF file.", path);
    }
    if (magic != "GGUF") {
      fail(ErrorKind::invalid_data, "{} is not a GGUF file: it begins with \"{}\", not with the magic \"GGUF\".", path,
           printable(file_.bytes().substr(0, 24)));
    }
    const auto version = read_number<uint32_t>();
    if (version != 0 && version % (1 << 24) == 0) {
      fail(ErrorKind::unsupported, "{} is a big-endian GGUF file. Use the little-endian one.", path);
    }
    if (version != 2 && version != 3) {
      fail(ErrorKind::unsupported, "{} is GGUF version {}. Treadle reads versions 2 and 3: convert the model again.",
           path, version);
    }
  }

  Json read_metadata(uint64_t count) {
    Json::Object members;
    std::unordered_set<std::string_view> keys;
    for (uint64_t i = 0; i < count; ++i) {
      subject_ = formatted("metadata key number {}", i + 1);
      const std::string_view key = read_name();
      subject_ = "metadata key " + printable(key);
      if (!keys.insert(key).second) damaged("appears twice");
      const uint64_t start = position_;
      members.emplace_back(key, read_value(read_number<ValueType>(), 0));
      encoded_.emplace_back(key, file_.bytes().substr(start, position_ - start));
    }
    return members;
  }

  Json read_value(ValueType type, int depth) {
    switch (type) {
      case ValueType::u8: return read_number<uint8_t>();
      case ValueType::i8: return read_number<int8_t>();
      case ValueType::u16: return read_number<uint16_t>();
      case ValueType::i16: return read_number<int16_t>();
      case ValueType::u32: return read_number<uint32_t>();
      case ValueType::i32: return read_number<int32_t>();
      case ValueType::i64: return read_number<int64_t>();
      case ValueType::f32: return double{read_number<float>()};
      case ValueType::f64: return read_number<double>();
      case ValueType::boolean: return read_number<uint8_t>() != 0;
      case ValueType::string: return read_string();
      case ValueType::array: return read_array(depth + 1);
      case ValueType::u64: {
        const auto value = read_number<uint64_t>();
        return std::in_range<int64_t>(value) ? Json(value) : Json(static_cast<double>(value));
      }
    }
    damaged(formatted("has the unknown value type {}", static_cast<uint32_t>(type)));
  }

  Json read_array(int depth) {
    if (depth > max_array_depth) damaged(formatted("nests arrays deeper than {}", max_array_depth), ErrorKind::limit);
    const auto type = read_number<ValueType>();
    const uint64_t count = read_count("array values", array_values_left_);
    array_values_left_ -= count;
    Json::Array items;
    if (keep_arrays_) items.reserve(count);
    for (uint64_t i = 0; i < count; ++i) {
      if (keep_arrays_) {
        items.push_back(read_value(type, depth));
      } else if (type == ValueType::string) {
        read_string();
      } else {
        read_value(type, depth);
      }
    }
    return items;
  }

  uint64_t alignment_in(const Json& metadata) {
    const Json* declared = metadata.find("general.alignment");
    if (declared == nullptr) return usual_alignment;
    subject_ = "general.alignment";
    const int64_t alignment = declared->integer(formatted("{}: {}", file_.path().string(), subject_));
    if (alignment <= 0 || !std::has_single_bit<uint64_t>(alignment)) {
      damaged(formatted("is {}, but must be a power of two", alignment));
    }
    return alignment;
  }

  DeclaredTensor read_tensor(uint64_t alignment) {
    subject_ = "the list of tensors";
    TensorEntry entry{.name = std::string(read_name())};
    subject_ = "the description of tensor " + printable(entry.name);
    const auto rank = read_number<uint32_t>();
    if (rank > max_rank) damaged(formatted("has {} dimensions, but GGUF allows {}", rank, max_rank));
    entry.shape.resize(rank);
    for (size_t i = rank; i > 0; --i) entry.shape[i - 1] = read_number<int64_t>();  // stored innermost first
    set_format(entry, read_number<uint32_t>());
    const auto offset = read_number<uint64_t>();
    if (offset % alignment != 0) {
      damaged(formatted("has the offset {}, which is no multiple of the alignment {}", offset, alignment));
    }
    return {.entry = std::move(entry), .offset = offset};
  }

  void set_format(TensorEntry& entry, uint32_t id) const {
    const int64_t values = file_.count_values(entry);
    const auto* type = std::ranges::find(tensor_types, id, &TensorType::id);
    if (type == tensor_types.end()) {
      entry.format = formatted("type {}", id);
      entry.bytes = unknown_bytes;
      return;
    }
    if (const int64_t row = entry.shape.empty() ? 1 : entry.shape.back(); row % type->values != 0) {
      damaged(formatted("has rows of {}, but {} needs a multiple of {}", row, type->name, type->values));
    }
    entry.format = type->name;
    entry.bytes = values / type->values * type->bytes;
  }

  const WeightFile& file_;
  bool keep_arrays_;
  EncodedValues encoded_;
  uint64_t position_ = 0;
  uint64_t array_values_left_ = max_array_values;
  std::string subject_ = "the header";  // what is being read, for messages
};

}  // namespace

GgufHeader read_gguf_header(const WeightFile& file) {
  // One byte of an array becomes 40 in a Json, so no array is built until the whole header has proved sound.
  HeaderReader(file, Arrays::skip).read();
  return HeaderReader(file, Arrays::keep).read();
}

EncodedValues read_encoded_values(const WeightFile& file) {
  HeaderReader reader(file, Arrays::skip);
  reader.read();
  return reader.encoded_values();
}

}  // namespace treadle::io
