#define FMT_HEADER_ONLY  // Debian ships no static fmt
#include "treadle/base/format.h"

#include <fmt/format.h>

#include <array>

namespace treadle {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string with_commas(int64_t count) {
  std::string text = std::to_string(count);
  const size_t sign = count < 0 ? 1 : 0;
  for (size_t end = text.size(); end > sign + 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string readable_bytes(uint64_t bytes) {
  if (bytes < 1024) return formatted("{} B", bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024; value /= 1024) ++unit;
  return formatted("{:.1f} {}", value, units.at(unit));
}

}  // namespace treadle
