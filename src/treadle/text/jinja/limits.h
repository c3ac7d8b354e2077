#pragma once

#include <cstddef>
#include <cstdint>

namespace treadle::jinja {

inline constexpr size_t max_source_bytes = size_t{512} << 10;
inline constexpr size_t max_name_bytes = 128;
/// Levels of syntax, chains of operators and filters included, and levels of values inside values. Whatever walks or
/// destroys either may therefore recurse.
inline constexpr int max_nesting = 256;
/// Statements and expressions under evaluation at once, through all macro calls.
inline constexpr int max_depth = 1000;

/// What one rendering may use.
struct Limits {
  uint64_t steps = 200'000'000;             // one for each operation, item visited, or 16 bytes handled in bulk
  size_t memory_bytes = size_t{256} << 20;  // of all values that are alive at once
  size_t text_bytes = size_t{32} << 20;     // of any one string, and so of the output
};

}  // namespace treadle::jinja
