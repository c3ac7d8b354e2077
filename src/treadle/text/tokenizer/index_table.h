#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace treadle::tokenization {

/// An open-addressing hash table of indices into an array that its owner keeps: four bytes a slot, and no keys.
class IndexTable {
 public:
  /// Takes indices below `count`, and is then under two thirds full.
  explicit IndexTable(size_t count)
      : slots_(std::bit_ceil(count + count / 2 + 2)), mask_(static_cast<uint32_t>(slots_.size() - 1)) {}

  /// The index that was stored with this hash and satisfies `matches`.
  template <class Matches>
  std::optional<int32_t> find(uint64_t hash, const Matches& matches) const {
    const uint32_t slot = slots_[probe(mix(hash), matches)];
    return slot == 0 ? std::nullopt : std::optional(index_of(slot));
  }

  /// Replaces the index that `find` would give, if there is one.
  template <class Matches>
  void store(uint64_t hash, const Matches& matches, int32_t index) {
    const uint32_t bits = mix(hash);
    slots_[probe(bits, matches)] = (bits & ~mask_) | static_cast<uint32_t>(index + 1);
  }

 private:
  static uint32_t mix(uint64_t hash) { return static_cast<uint32_t>((hash ^ hash >> 29) * 0x9E3779B97F4A7C15 >> 32); }

  int32_t index_of(uint32_t slot) const { return static_cast<int32_t>(slot & mask_) - 1; }

  template <class Matches>
  size_t probe(uint32_t bits, const Matches& matches) const {
    for (uint32_t at = bits & mask_;; at = (at + 1) & mask_) {
      const uint32_t slot = slots_[at];
      if (slot == 0 || ((slot ^ bits) <= mask_ && matches(index_of(slot)))) return at;
    }
  }

  // Under the mask, an index plus one. Above it, more of the hash, which spares most collisions a cache miss.
  std::vector<uint32_t> slots_;
  uint32_t mask_;
};

}  // namespace treadle::tokenization
