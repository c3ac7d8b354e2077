#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "treadle/text/prompt.h"

namespace treadle::jinja {

/// Valid UTF-8 in which each byte knows whether it is literal, which means that it came from the caller.
///
/// Copies and parts share one buffer, whose written bytes never move or change. A text that ends where its buffer does
/// grows in place, so a template that gathers a conversation with `text = text + more` takes linear time.
class Text {
 public:
  static constexpr size_t npos = std::string_view::npos;

  Text() = default;
  /// Leaves no room to grow, so that nothing ever writes to it and threads may share it.
  explicit Text(std::string_view bytes, bool literal = false);

  std::string_view view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  bool literal(size_t at) const { return marks()[at] != 0; }

  /// The bytes from `begin` up to `end`.
  Text part(size_t begin, size_t end = npos) const;
  /// Where `needle` first occurs at or after `from`, or npos.
  size_t find(std::string_view needle, size_t from = 0) const;
  /// Where the last `needle` that ends at or before `end` begins, or npos.
  size_t find_last(std::string_view needle, size_t end) const;

  /// The number of code points.
  size_t length() const;
  /// The code point that begins at a byte.
  char32_t code(size_t at) const;
  /// The byte at which the code point after, or before, the one at this byte begins.
  size_t next(size_t at) const;
  size_t previous(size_t at) const;
  /// The byte at which code point number `index` begins, or the size where there are too few.
  size_t offset(size_t index) const;

  Text& append(const Text& other);
  Text& append(std::string_view bytes, bool literal = false);
  Text repeated(size_t count) const;

  Prompt prompt() const;

 private:
  struct Buffer;

  const char* marks() const;
  /// Adds the bytes, and returns where their marks belong.
  char* extend(std::string_view bytes);

  std::shared_ptr<Buffer> buffer_;
  std::string_view bytes_;
};

}  // namespace treadle::jinja
