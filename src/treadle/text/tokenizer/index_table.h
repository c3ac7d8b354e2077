#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace treadle::tokenization {

/// An open-addressing hash table of indices into an array that its owner keeps: four bytes a slot, and no keys.
class IndexTable {
 public:
  static constexpr int32_t absent = -1;

  /// Takes at most `count` indices, and is then under two thirds full.
  explicit IndexTable(size_t count)
      : slots_(std::bit_ceil(count + count / 2 + 2), absent), shift_(64 - std::countr_zero(slots_.size())) {}

  /// The index that satisfies `matches`, or `absent`.
  template <class Matches>
  int32_t find(uint64_t hash, const Matches& matches) const {
    return slots_[probe(hash, matches)];
  }

  /// The slot where that index is, or belongs.
  template <class Matches>
  int32_t& slot(uint64_t hash, const Matches& matches) {
    return slots_[probe(hash, matches)];
  }

 private:
  template <class Matches>
  size_t probe(uint64_t hash, const Matches& matches) const {
    size_t at = hash * 0x9E3779B97F4A7C15 >> shift_;  // Fibonacci hashing, so that `hash` needs no mixing
    while (slots_[at] != absent && !matches(slots_[at])) at = (at + 1) & (slots_.size() - 1);
    return at;
  }

  std::vector<int32_t> slots_;
  int shift_;
};

}  // namespace treadle::tokenization
