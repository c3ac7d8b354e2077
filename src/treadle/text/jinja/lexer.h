#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/base/error.h"

namespace treadle::jinja {

struct Token {
  enum class Type : uint8_t {
    data,
    print_begin,
    print_end,
    tag_begin,
    tag_end,
    name,
    string,
    integer,
    real,
    symbol,
    end
  };

  Type type;
  int line;
  std::string text;  // a string's without quotes and escapes, a number's without underscores
};

/// Cuts valid UTF-8 into tokens, the last of which is `end`. Comments are dropped, and so is the white space that
/// trim_blocks, lstrip_blocks and the `-` markers remove.
std::vector<Token> tokenize(std::string_view source, std::string_view name);

/// Throws an error that begins with the template's name and the line.
[[noreturn]] void fail_at(std::string_view name, int line, std::string_view message,
                          ErrorKind kind = ErrorKind::invalid_data);

}  // namespace treadle::jinja
