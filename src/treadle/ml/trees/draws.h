#pragma once

#include <cstdint>
#include <span>
#include <utility>

namespace treadle::ml {

/// SplitMix64. The standard library's distributions differ between implementations, and a seed must not.
class Draws {
 public:
  explicit Draws(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  size_t below(size_t bound) { return static_cast<size_t>((static_cast<__uint128_t>(next()) * bound) >> 64); }

  /// Moves a random choice of `count` items to the front, in random order.
  template <class T>
  void choose(std::span<T> items, size_t count) {
    for (size_t i = 0; i < count; ++i) std::swap(items[i], items[i + below(items.size() - i)]);
  }

 private:
  uint64_t state_;
};

}  // namespace treadle::ml
