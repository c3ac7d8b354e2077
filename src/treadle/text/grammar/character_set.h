#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace treadle::grammar {

struct ByteRange {
  uint8_t low = 0;
  uint8_t high = 0;
};

/// A set of Unicode characters. It never holds a surrogate.
class CharacterSet {
 public:
  struct Range {
    char32_t low = 0;
    char32_t high = 0;  // included

    auto operator<=>(const Range&) const = default;
  };

  static constexpr char32_t last = 0x10FFFF;

  CharacterSet() = default;
  explicit CharacterSet(std::vector<Range> ranges);
  static CharacterSet between(char32_t low, char32_t high) { return CharacterSet({{low, high}}); }
  static CharacterSet all() { return between(0, last); }
  static CharacterSet of(std::u32string_view characters);

  CharacterSet operator|(const CharacterSet& other) const;
  CharacterSet operator&(const CharacterSet& other) const;
  CharacterSet operator~() const;
  auto operator<=>(const CharacterSet&) const = default;

  bool empty() const { return ranges_.empty(); }
  bool contains(char32_t code) const;
  /// Ascending, and neither overlapping nor adjacent.
  const std::vector<Range>& ranges() const { return ranges_; }

  /// The encodings of exactly these characters: each list stands for every choice of one byte from each range.
  std::vector<std::vector<ByteRange>> utf8() const;

 private:
  std::vector<Range> ranges_;
};

/// The characters of valid UTF-8.
std::u32string characters_of(std::string_view text);

}  // namespace treadle::grammar
