// Values as text. The characters of a string keep their marks, and so does an escape that stands for one.
#pragma once

#include <string>

#include "treadle/text/jinja/value.h"

namespace treadle::jinja {

/// Python's `str`.
Text to_text(const Value& value);
/// Python's `repr`.
Text represent(const Value& value);
/// The text of a value with HTML's special characters escaped, unless it is markup already.
Text escape_html(const Value& value);

/// How Python spells a code point in a string: \xe9, \u20ac or \U0001f600.
std::string escape_code(char32_t code);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator;
  Text key_separator;
};

/// Python's `json.dumps`.
Text to_json(const Value& value, const JsonStyle& style);

}  // namespace treadle::jinja
