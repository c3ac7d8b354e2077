#pragma once

#include <string>
#include <string_view>

namespace treadle::testing {

inline std::string repeated(std::string_view text, size_t count) {
  std::string result(count == 0 ? "" : text);
  const size_t size = text.size() * count;
  while (result.size() < size) result.append(result, 0, size - result.size());
  return result;
}

/// JSON lists, each inside the one before.
inline std::string nested_lists(size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); }

}  // namespace treadle::testing
