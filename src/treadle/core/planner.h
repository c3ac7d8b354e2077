#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace treadle {

/// A value that needs memory from step `first` to step `last`, both included.
struct Lifetime {
  size_t size = 0;
  size_t first = 0;
  size_t last = 0;
};

struct ArenaPlan {
  static constexpr size_t alignment = 256;  // what the strictest backend asks of a binding

  std::vector<size_t> offsets;
  size_t size = 0;
};

/// Offsets in one arena, such that values which are alive together never overlap.
ArenaPlan plan_arena(std::span<const Lifetime> values);

}  // namespace treadle
