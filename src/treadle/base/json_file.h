#pragma once

#include <string_view>

#include "treadle/base/json.h"

namespace treadle {

inline constexpr size_t max_json_file_bytes = size_t{128} << 20;
inline constexpr int64_t max_json_file_values = 1 << 23;  // a vocabulary of 262,144 tokens with merges has 1.8 million

/// `Json::parse` with a bound on the number of values, each of which takes 40 bytes or more, however short its text.
Json parse_json(std::string_view text, std::string_view source, int64_t max_values);

/// What `Json::read` makes of a file with these bytes. Errors begin with `source`.
Json parse_json_file(std::string_view bytes, std::string_view source);

}  // namespace treadle
