#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace treadle::train {

/// SplitMix64's output function: each bit of the result depends on every bit of `value`.
inline uint64_t scramble(uint64_t value) {
  value += 0x9E3779B97F4A7C15;
  value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9;
  value = (value ^ value >> 27) * 0x94D049BB133111EB;
  return value ^ value >> 31;
}

/// Tells whether something has changed by accident. Stored files hold these values, so the arithmetic must stay.
class Digest {
 public:
  Digest& add(uint64_t number) {
    value_ = scramble(value_ ^ number);
    return *this;
  }

  Digest& add(std::span<const std::byte> bytes) {
    for (size_t at = 0; at < bytes.size(); at += 8) {
      uint64_t word = 0;
      std::memcpy(&word, bytes.data() + at, std::min<size_t>(8, bytes.size() - at));
      add(word);
    }
    return add(bytes.size());
  }

  Digest& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }

  uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 0;
};

}  // namespace treadle::train
