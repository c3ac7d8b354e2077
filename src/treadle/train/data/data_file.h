#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "treadle/base/file.h"

namespace treadle::train {

/// Cuts a file of training data into its records, or into stretches of plain text, without holding it in memory.
class DataFile {
 public:
  struct Entry {
    std::string_view bytes;  // as in the file; they last as long as it is open
    int64_t line = 0;        // of its first byte, from 1
  };

  explicit DataFile(const std::filesystem::path& path);

  const std::string& name() const { return name_; }
  bool is_plain_text() const { return layout_ == Layout::text; }
  uint64_t size() const { return text_.size(); }
  uint64_t position() const { return at_; }
  uint64_t digest() const;

  /// Plain text is cut before the space between two words where there is one, since no token spans that place.
  std::optional<Entry> next();

 private:
  enum class Layout {
    text,
    lines,    // JSON Lines
    array,    // one JSON array
    objects,  // indented objects, one after another
  };

  Layout find_layout(const std::filesystem::path& path) const;
  size_t end_of_stretch() const;
  size_t end_of_value() const;
  /// Moves to the next element, and says whether there is one.
  bool enter_element();
  void skip_space();
  Entry take(size_t end);

  std::string name_;
  std::optional<MappedFile> mapping_;
  std::string copy_;  // of a pipe, or of UTF-16 as UTF-8
  std::string_view text_;
  Layout layout_;
  size_t at_ = 0;
  size_t released_ = 0;
  int64_t line_ = 1;
  bool in_array_ = false;
};

}  // namespace treadle::train
