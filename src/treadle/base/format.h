// Message formatting. Not for public headers: it needs fmt.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>

#include "treadle/base/error.h"

namespace treadle {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

/// fmt::format, with fmt's implementation compiled once into the library.
template <class... Arguments>
std::string formatted(fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  return format_arguments(pattern, fmt::make_format_args(arguments...));
}

template <class... Arguments>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  throw Error(kind, format_arguments(pattern, fmt::make_format_args(arguments...)));
}

/// 1234567 as "1,234,567".
std::string with_commas(int64_t count);

/// 1610612736 as "1.5 GiB".
std::string readable_bytes(uint64_t bytes);

}  // namespace treadle
