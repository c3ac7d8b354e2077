#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>

namespace treadle::ml {

/// Sorts by `key(item)`, of `bits` bits, keeping the order of equals. Returns whichever of the two arrays holds the
/// result.
template <class T, class Key>
T* radix_sort(T* items, T* spare, size_t count, int bits, const Key& key) {
  constexpr int widest = 11;  // its counters, and the lines that it writes to, fit the caches
  const int wanted = std::clamp(static_cast<int>(std::bit_width(count)), 4, widest);
  const int passes = (bits + wanted - 1) / wanted;
  if (passes == 0) return items;
  const int digit = (bits + passes - 1) / passes;
  const uint32_t mask = (1U << digit) - 1;
  std::array<uint32_t, 1 << widest> starts;
  for (int shift = 0; shift < bits; shift += digit) {
    std::fill_n(starts.begin(), mask + 1, 0);
    for (size_t i = 0; i < count; ++i) ++starts[(key(items[i]) >> shift) & mask];
    uint32_t total = 0;
    for (uint32_t value = 0; value <= mask; ++value) total += std::exchange(starts[value], total);
    for (size_t i = 0; i < count; ++i) {
      const T item = items[i];
      spare[starts[(key(item) >> shift) & mask]++] = item;
    }
    std::swap(items, spare);
  }
  return items;
}

}  // namespace treadle::ml
