#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace treadle {

struct Utf8Character {
  enum class Status { valid, invalid, incomplete };

  Status status;
  char32_t code;  // U+FFFD unless valid
  size_t size;    // bytes; unless valid, those that one U+FFFD stands for
};

/// The character that begins a text that is not empty. `incomplete` means that more bytes could make it valid.
Utf8Character first_utf8(std::string_view text);

void append_utf8(std::string& text, char32_t code);

/// Throws an error that begins with `source` and gives the line and byte of the first invalid sequence.
void require_utf8(std::string_view text, std::string_view source);

}  // namespace treadle
