// header length (8 bytes) | JSON header | tensor data
#include "treadle/io/safetensors.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "treadle/base/folders.h"
#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/io/file_names.h"
#include "treadle/io/safetensors_index.h"
#include "treadle/io/weight_file.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t max_header_bytes = 64 << 20;
constexpr size_t max_rank = 16;

struct ElementType {
  std::string_view name;
  int bytes;
};

constexpr auto element_types = std::to_array<ElementType>({
    {"bool", 1},
    {"u8", 1},
    {"i8", 1},
    {"f8_e4m3", 1},
    {"f8_e5m2", 1},
    {"f8_e8m0", 1},
    {"u16", 2},
    {"i16", 2},
    {"f16", 2},
    {"bf16", 2},
    {"u32", 4},
    {"i32", 4},
    {"f32", 4},
    {"u64", 8},
    {"i64", 8},
    {"f64", 8},
});

std::string_view header_text(const io::WeightFile& file) {
  const std::string path = file.path().string();
  const std::string_view bytes = file.bytes();
  file.require_bytes("the length of the header", 0, 8);
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), sizeof length);
  if (bytes.starts_with("GGUF")) {
    fail(ErrorKind::invalid_data, "{} is a GGUF file, not safetensors. Give it a name that ends in .gguf.", path);
  }
  if (length > max_header_bytes) {
    fail(ErrorKind::invalid_data,
         "{} is damaged, or is not a safetensors file: it claims a header of {} bytes, past the limit of {}.", path,
         length, readable_bytes(max_header_bytes));
  }
  file.require_bytes("the header", 8, length);
  return bytes.substr(8, length);
}

io::DeclaredTensor read_tensor(const io::WeightFile& file, const std::string& name, const Json& description) {
  const std::string where = formatted("{}: tensor {}", file.path().string(), io::printable(name));
  const auto field = [&](std::string_view key) -> const Json& {
    const Json* value = description.find(key);
    if (value == nullptr) fail(ErrorKind::invalid_data, "{} has no {}. The file is damaged.", where, key);
    return *value;
  };
  const auto integers = [&](std::string_view key) {
    const std::string what = formatted("{}: {}", where, key);
    std::vector<int64_t> values;
    for (const Json& value : field(key).array(what)) values.push_back(value.integer(what));
    if (values.size() > max_rank)
      fail(ErrorKind::limit, "{} has {} entries. The file is damaged.", what, values.size());
    return values;
  };

  TensorEntry entry{
      .name = name, .shape = integers("shape"), .format = lower_case(field("dtype").string(where + ": dtype"))};
  const std::vector<int64_t> range = integers("data_offsets");
  if (range.size() != 2 || range[0] < 0 || range[1] < range[0]) {
    fail(ErrorKind::invalid_data, "{} has the impossible data_offsets {}. The file is damaged.", where,
         to_string(range));
  }
  entry.bytes = range[1] - range[0];
  const int64_t values = file.count_values(entry);
  const auto* type = std::ranges::find(element_types, entry.format, &ElementType::name);
  if (type != element_types.end() && values * type->bytes != entry.bytes) {
    fail(ErrorKind::invalid_data,
         "{} is {} {}, which takes {} bytes, but its data_offsets span {}. The file is damaged.", where, entry.format,
         to_string(entry.shape), values * type->bytes, entry.bytes);
  }
  if (type == element_types.end() && find_dtype(entry.format)) {
    fail(ErrorKind::invalid_data, "{} has the dtype {}, which safetensors does not have.", where, entry.format);
  }
  return {.entry = std::move(entry), .offset = static_cast<uint64_t>(range[0])};
}

std::vector<TensorEntry> read_tensors(const fs::path& path) {
  const io::WeightFile file(path);
  const std::string_view text = header_text(file);
  const std::string source = "The header of " + path.string();
  const Json header = io::parse_bounded_json(text, source);
  std::vector<io::DeclaredTensor> tensors;
  for (const auto& [name, description] : header.object(source)) {
    if (name != "__metadata__") tensors.push_back(read_tensor(file, name, description));
  }
  return file.place(std::move(tensors), 8 + text.size());
}

fs::path index_of_shard(const fs::path& shard, const io::SplitName& name) {
  // Some checkpoints name their shards model.safetensors-00001-of-00002.safetensors.
  const std::string_view ending = name.stem.ends_with(".safetensors") ? ".index.json" : io::index_extension;
  fs::path index = shard.parent_path() / (name.stem + std::string(ending));
  if (is_there(index)) return index;
  if (name.count == 1) return shard;
  fail(ErrorKind::not_found, "{} is one of {} shards, but their index {} is missing. Download it too.", shard.string(),
       name.count, index.filename().string());
}

fs::path main_file_in(const fs::path& folder) {
  std::vector<std::string> names = io::names_in(folder);
  if (const auto main = io::find_main_safetensors(names)) return folder / *main;
  const bool has_pickle =
      std::ranges::any_of(names, [](const auto& name) { return name.starts_with("pytorch_model"); });
  std::erase_if(names, [](const std::string& name) { return !name.ends_with(".safetensors"); });
  if (names.empty()) {
    fail(ErrorKind::not_found, "{} has no model.safetensors or model.safetensors.index.json.{}", folder.string(),
         has_pickle ? " Treadle does not read pytorch_model.bin: save the model as safetensors." : "");
  }
  if (const auto shard = io::SplitName::parse(names[0], ".safetensors"))
    return index_of_shard(folder / names[0], *shard);
  fail(ErrorKind::invalid_argument, "{} has several safetensors files and no index. Name one of them: {}.",
       folder.string(), io::printable_list(names));
}

/// The index or the single file that `path` stands for.
fs::path main_file(const fs::path& path) {
  if (std::error_code error; fs::is_directory(path, error)) return main_file_in(path);
  const auto shard = io::SplitName::parse(path.filename().string(), ".safetensors");
  return shard && is_there(path) ? index_of_shard(path, *shard) : path;
}

}  // namespace

SafetensorsFile::SafetensorsFile(const fs::path& path) : TensorFile(main_file(path)) {
  const fs::path& main = this->path();
  if (!main.string().ends_with(io::index_extension)) {
    for (TensorEntry& entry : read_tensors(main)) add(std::move(entry));
    return;
  }
  const io::SafetensorsIndex index = io::SafetensorsIndex::read(main);
  for (const std::string& shard : index.shards) {
    if (!is_there(main.parent_path() / shard)) {
      fail(ErrorKind::not_found, "{} lists the shard {}, which is missing. Download it into the same folder.",
           main.string(), io::printable(shard));
    }
    for (TensorEntry& entry : read_tensors(main.parent_path() / shard)) add(std::move(entry));
  }
  for (const auto& [name, shard] : index.shard_of) {
    if (find(name) == nullptr) {
      fail(ErrorKind::invalid_data,
           "{} lists tensor {} in {}, which does not hold it. The files may be from different models.", main.string(),
           io::printable(name), io::printable(shard));
    }
  }
}

}  // namespace treadle
