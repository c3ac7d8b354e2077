#include "treadle/io/file_names.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/base/utf8.h"

namespace treadle::io {
namespace {

/// Takes `separator` and a number of at most six digits off the end of `text`.
std::optional<int> take_number(std::string_view& text, std::string_view separator) {
  const size_t start = text.find_last_not_of("0123456789") + 1;
  const std::string digits(text.substr(start));
  text = text.substr(0, start);
  if (digits.empty() || digits.size() > 6 || !text.ends_with(separator)) return std::nullopt;
  text.remove_suffix(separator.size());
  return std::stoi(digits);
}

}  // namespace

std::optional<SplitName> SplitName::parse(std::string_view name, std::string_view extension) {
  if (!name.ends_with(extension)) return std::nullopt;
  name.remove_suffix(extension.size());
  const std::optional<int> count = take_number(name, "-of-");
  const std::optional<int> number = take_number(name, "-");
  if (!count || !number) return std::nullopt;
  return SplitName{.stem = std::string(name), .number = *number, .count = *count};
}

std::string SplitName::sibling(int part, std::string_view extension) const {
  return formatted("{}-{:05}-of-{:05}{}", stem, part, count, extension);
}

bool stays_inside(std::string_view name) {
  if (name.size() > 1024 || name.find('\0') != std::string_view::npos) return false;
  const std::string bounded = formatted("/{}/", name);
  return std::ranges::none_of(std::initializer_list<std::string_view>{"//", "/./", "/../"},
                              [&](std::string_view step) { return bounded.find(step) != std::string::npos; });
}

std::vector<std::string> names_in(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory) {
    fail(ErrorKind::io, "Cannot list {}: {}.", folder.string(), error.message());
  }
  std::ranges::sort(names);
  return names;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty() && result.size() < 200) {
    const Utf8Character character = first_utf8(text);
    const bool is_control = character.code < 0x20 || (character.code >= 0x7f && character.code < 0xa0);
    append_utf8(result, is_control ? U'?' : character.code);
    text.remove_prefix(character.size);
  }
  return text.empty() ? result : result + "...";
}

std::string printable_list(const std::vector<std::string>& names) { return joined(names, ", ", printable); }

}  // namespace treadle::io
