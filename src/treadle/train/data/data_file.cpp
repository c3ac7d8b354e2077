#include "treadle/train/data/data_file.h"

#include <algorithm>
#include <cctype>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/train/digest.h"

namespace treadle::train {
namespace {

constexpr std::string_view spaces = " \t\r\n";
constexpr size_t stretch_bytes = 64 << 10;
constexpr size_t resident_bytes = 16 << 20;

std::string_view after_space(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(spaces), text.size()));
}

bool opens_object(std::string_view text) {
  return text.starts_with('{') && after_space(text.substr(1)).starts_with('"');
}

bool is_alphanumeric(char byte) { return std::isalnum(static_cast<unsigned char>(byte)) != 0; }

}  // namespace

DataFile::DataFile(const std::filesystem::path& path) : name_(path.string()) {
  std::error_code absent;
  if (std::filesystem::is_regular_file(path, absent)) {
    const std::span<const std::byte> bytes = mapping_.emplace(path).bytes();
    text_ = {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  } else {
    text_ = copy_ = read_file(path);
  }
  if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF")) {
    text_ = copy_ = clean_text(text_, name_);
    mapping_.reset();
  }
  if (text_.starts_with("\xEF\xBB\xBF")) text_.remove_prefix(3);
  if (after_space(text_).empty())
    fail(ErrorKind::invalid_data, "{} is empty. It needs text, or records in JSON Lines.", name_);
  if (text_.substr(0, 1024).find('\0') != std::string_view::npos) {
    fail(ErrorKind::invalid_data, "{} is not text. Save it as plain text or JSON Lines, uncompressed and in UTF-8.",
         name_);
  }
  layout_ = find_layout(path);
}

DataFile::Layout DataFile::find_layout(const std::filesystem::path& path) const {
  const std::string extension = lower_case(path.extension().string());
  const bool named_json = extension == ".jsonl" || extension == ".json" || extension == ".ndjson";
  const std::string_view start = after_space(text_);
  if (start[0] == '[' && (named_json || opens_object(after_space(start.substr(1))))) return Layout::array;
  if (!named_json && !opens_object(start)) return Layout::text;
  const bool brace_alone = start[0] == '{' && after_space(start.substr(1, start.find('\n'))).empty();
  return brace_alone ? Layout::objects : Layout::lines;
}

uint64_t DataFile::digest() const {
  Digest digest;
  digest.add(static_cast<uint64_t>(layout_));
  for (size_t at = 0; at < text_.size(); at += resident_bytes) {
    digest.add(text_.substr(at, resident_bytes));
    if (mapping_) mapping_->release(at, resident_bytes);
  }
  return digest.value();
}

std::optional<DataFile::Entry> DataFile::next() {
  if (mapping_ && at_ - released_ > resident_bytes) {
    mapping_->release(released_, at_ - released_);
    released_ = at_;
  }
  if (layout_ != Layout::text) skip_space();
  if (layout_ == Layout::array && !enter_element()) return std::nullopt;
  if (at_ == text_.size()) return std::nullopt;
  if (layout_ == Layout::text) return take(end_of_stretch());
  return take(layout_ == Layout::lines ? std::min(text_.find('\n', at_), text_.size()) : end_of_value());
}

size_t DataFile::end_of_stretch() const {
  // Carriage returns do not count, so that a file is cut in the same places whatever its line ends.
  size_t first = at_;
  for (size_t count = 0; count < stretch_bytes && first < text_.size(); ++first) count += text_[first] != '\r';
  if (text_.size() - first < 2) return text_.size();
  for (size_t at = first, count = 0; count < stretch_bytes; count += text_[at++] != '\r') {
    if (at + 1 == text_.size()) return text_.size();
    if (text_[at] == ' ' && is_alphanumeric(text_[at - 1]) && is_alphanumeric(text_[at + 1])) return at;
  }
  const size_t limit = first + 3;  // a character has at most three bytes after its first
  while (first < std::min(limit, text_.size()) && (text_[first] & 0xC0) == 0x80) ++first;
  return first;
}

/// Only finds the end: the parser judges what lies before it.
size_t DataFile::end_of_value() const {
  int depth = 0;
  bool quoted = false;
  for (size_t at = at_; at < text_.size(); ++at) {
    const char byte = text_[at];
    if (quoted) {
      if (byte == '\\') ++at;
      quoted = byte != '"' && byte != '\n';
    } else if (byte == '"') {
      quoted = true;
    } else if (byte == '{' || byte == '[') {
      ++depth;
    } else if (depth == 0 && (byte == ',' || byte == ']' || byte == '}')) {
      return std::max(at, at_ + 1);
    } else if ((byte == '}' || byte == ']') && --depth == 0) {
      return at + 1;
    }
  }
  return text_.size();
}

bool DataFile::enter_element() {
  const auto pass = [&](char mark) {
    if (at_ == text_.size() || text_[at_] != mark) return false;
    ++at_;
    skip_space();
    return true;
  };
  if (!in_array_ && at_ == text_.size()) return false;
  const bool separated = pass(in_array_ ? ',' : '[');
  in_array_ = !pass(']');
  if (at_ == text_.size() && in_array_) {
    fail(ErrorKind::invalid_data, "{}, line {}: the array has no closing ]. The file looks cut short.", name_, line_);
  }
  if (at_ < text_.size() && !(in_array_ && separated)) {
    fail(ErrorKind::invalid_data, "{}, line {}: {}", name_, line_,
         in_array_ ? "a comma must come between two records of an array."
                   : "more follows the array. A file holds one array of objects, or one object on each line.");
  }
  return in_array_;
}

void DataFile::skip_space() { take(std::min(text_.find_first_not_of(spaces, at_), text_.size())); }

DataFile::Entry DataFile::take(size_t end) {
  const Entry entry = {.bytes = text_.substr(at_, end - at_), .line = line_};
  line_ += std::ranges::count(entry.bytes, '\n');
  at_ = end;
  return entry;
}

}  // namespace treadle::train
