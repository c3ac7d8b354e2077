// Names that come from files and servers, and so cannot be trusted.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace treadle::io {

/// `STEM-00002-of-00003.EXTENSION`, taken apart.
struct SplitName {
  std::string stem;
  int number = 0;
  int count = 0;

  static std::optional<SplitName> parse(std::string_view name, std::string_view extension);
  /// The name of part `part`, counted from 1.
  std::string sibling(int part, std::string_view extension) const;
};

/// Whether `folder / name` is below `folder`, whatever the folder.
bool stays_inside(std::string_view name);

/// The names in a folder, sorted. A folder that is absent has none.
std::vector<std::string> names_in(const std::filesystem::path& folder);

/// `text` for a message: short, valid UTF-8, and without control characters.
std::string printable(std::string_view text);

/// "a, b, c", each of them printable.
std::string printable_list(const std::vector<std::string>& names);

}  // namespace treadle::io
