#include "treadle/io/weight_file.h"

#include <algorithm>
#include <limits>
#include <unordered_set>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/json_file.h"
#include "treadle/base/strings.h"
#include "treadle/core/host_buffer.h"
#include "treadle/io/file_names.h"

namespace treadle::io {
namespace {

/// The place of the quote that closes the string opened at `start`, or one past the text.
size_t string_end(std::string_view text, size_t start) {
  size_t end = start + 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return end;
}

}  // namespace

WeightFile::WeightFile(std::filesystem::path path) : path_(std::move(path)), buffer_(map_host_buffer(path_)) {
  reject_placeholder(bytes(), path_);
  // Without the brace, these four bytes could also be the length of a safetensors header.
  if (bytes().starts_with("PK\3\4") && bytes().find('{') != 8) {
    fail(ErrorKind::unsupported, "{} is a zip archive, as PyTorch saves them. Use a safetensors or GGUF file.",
         path_.string());
  }
}

WeightFile::WeightFile(std::filesystem::path path, std::string_view bytes)
    : path_(std::move(path)), buffer_(allocate_host_buffer(bytes.size())) {
  std::ranges::copy(bytes, reinterpret_cast<char*>(buffer_->data()));
}

void WeightFile::require_bytes(std::string_view what, uint64_t offset, uint64_t size) const {
  constexpr uint64_t most = std::numeric_limits<int64_t>::max() / 2;
  if (offset > most || size > most) {
    fail(ErrorKind::invalid_data, "{}: {} claims {} bytes at offset {}, which is impossible. The file is damaged.",
         path_.string(), what, size, offset);
  }
  if (offset + size > buffer_->size()) {
    fail(ErrorKind::invalid_data,
         "{}: {} ends at byte {}, but the file has {}. The download looks cut short: pull it again.", path_.string(),
         what, with_commas(static_cast<int64_t>(offset + size)), with_commas(std::ssize(bytes())));
  }
}

int64_t WeightFile::count_values(const TensorEntry& entry) const {
  try {
    return element_count(entry.shape);
  } catch (const Error&) {
    fail(ErrorKind::invalid_data, "{}: tensor {} has the impossible shape {}. The file is damaged.", path_.string(),
         printable(entry.name), to_string(entry.shape));
  }
}

std::vector<TensorEntry> WeightFile::place(std::vector<DeclaredTensor> tensors, uint64_t data_start) const {
  std::vector<const DeclaredTensor*> by_offset;
  for (const DeclaredTensor& tensor : tensors) {
    const uint64_t start = std::max(tensor.offset, data_start + tensor.offset);  // the sum may wrap
    require_bytes("tensor " + printable(tensor.entry.name), start, tensor.entry.bytes);
    if (tensor.entry.bytes > 0) by_offset.push_back(&tensor);
  }
  std::ranges::sort(by_offset, {}, &DeclaredTensor::offset);
  const auto overlap = std::ranges::adjacent_find(
      by_offset, [](const auto* first, const auto* next) { return first->offset + first->entry.bytes > next->offset; });
  if (overlap != by_offset.end()) {
    fail(ErrorKind::invalid_data, "{}: tensors {} and {} overlap. The file is damaged.", path_.string(),
         printable(overlap[0]->entry.name), printable(overlap[1]->entry.name));
  }

  std::vector<TensorEntry> entries;
  for (auto& [entry, offset] : tensors) {
    entry.file = path_;
    if (const std::optional<DType> dtype = find_dtype(entry.format)) {
      entry.data = Tensor::on_host({entry.shape, *dtype}, buffer_, data_start + offset);
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

void reject_placeholder(std::string_view bytes, const std::filesystem::path& path) {
  if (bytes.empty()) fail(ErrorKind::invalid_data, "{} is empty. Download it again.", path.string());
  std::string_view start = bytes.substr(0, 256);
  if (start.starts_with("\xEF\xBB\xBF")) start.remove_prefix(3);
  start.remove_prefix(std::min(start.find_first_not_of(" \t\r\n"), start.size()));
  const std::string text = lower_case(start);
  if (text.starts_with("version https://git-lfs")) {
    fail(ErrorKind::invalid_data,
         "{} is a Git LFS pointer, not the file that it stands for. Run `git lfs pull` in its folder.", path.string());
  }
  if (text.starts_with("<!doctype") || text.starts_with("<html") || text.starts_with("<?xml")) {
    fail(ErrorKind::invalid_data,
         "{} is a web page (HTML or XML), not a model. Download the file itself: on the hub, its address has "
         "/resolve/ in place of /blob/.",
         path.string());
  }
}

Json parse_bounded_json(std::string_view text, std::string_view source, int64_t max_json_values) {
  Json value = parse_json(text, source, max_json_values);
  std::unordered_set<std::string_view> keys;
  std::string_view last_string;
  int64_t depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char mark = text[i];
    if (mark == '{' || mark == '[') ++depth;
    if (mark == '}' || mark == ']') --depth;
    if (mark == ':' && depth == 1 && !keys.insert(last_string).second) {
      fail(ErrorKind::invalid_data, "{} names {} twice. The file is damaged.", source, printable(last_string));
    }
    if (mark == '"') {
      const size_t start = std::exchange(i, string_end(text, i));
      last_string = text.substr(start + 1, i - start - 1);
    }
  }
  if (value.is_object() && value.object().size() != keys.size()) {
    fail(ErrorKind::invalid_data, "{} has one name twice, in two spellings. The file is damaged.", source);
  }
  return value;
}

}  // namespace treadle::io
