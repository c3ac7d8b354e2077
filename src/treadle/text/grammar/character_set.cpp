#include "treadle/text/grammar/character_set.h"

#include <algorithm>

#include "treadle/base/utf8.h"

namespace treadle::grammar {
namespace {

constexpr char32_t first_surrogate = 0xD800;
constexpr char32_t last_surrogate = 0xDFFF;

/// The last character of the longest run from `low` whose encodings are a product of byte ranges.
char32_t end_of_run(char32_t low, char32_t high) {
  for (const char32_t boundary : {0x7F, 0x7FF, 0xFFFF}) {
    if (low <= boundary) high = std::min(high, boundary);
  }
  if (high <= 0x7F) return high;
  for (const char32_t tail : {0x3F, 0xFFF, 0x3FFFF}) {  // the bits of the last one, two and three bytes
    if ((low | tail) == (high | tail)) break;
    if ((low & tail) != 0) return low | tail;
    if ((high & tail) != tail) high = (high & ~tail) - 1;
  }
  return high;
}

}  // namespace

CharacterSet::CharacterSet(std::vector<Range> ranges) {
  for (size_t i = 0, count = ranges.size(); i < count; ++i) {
    const auto [low, high] = ranges[i];
    ranges[i].high = std::min<char32_t>(high, first_surrogate - 1);
    ranges.push_back({std::max<char32_t>(low, last_surrogate + 1), high});
  }
  std::erase_if(ranges, [](const Range& range) { return range.low > range.high; });
  std::sort(ranges.begin(), ranges.end());
  for (const Range& range : ranges) {
    if (ranges_.empty() || ranges_.back().high + 1 < range.low) ranges_.push_back(range);
    ranges_.back().high = std::max(ranges_.back().high, range.high);
  }
}

CharacterSet CharacterSet::of(std::u32string_view characters) {
  std::vector<Range> ranges;
  for (const char32_t code : characters) ranges.push_back({code, code});
  return CharacterSet(std::move(ranges));
}

CharacterSet CharacterSet::operator|(const CharacterSet& other) const {
  std::vector<Range> ranges = ranges_;
  ranges.insert(ranges.end(), other.ranges_.begin(), other.ranges_.end());
  return CharacterSet(std::move(ranges));
}

CharacterSet CharacterSet::operator&(const CharacterSet& other) const {
  CharacterSet both;
  auto mine = ranges_.begin();
  auto theirs = other.ranges_.begin();
  while (mine != ranges_.end() && theirs != other.ranges_.end()) {
    const Range shared = {std::max(mine->low, theirs->low), std::min(mine->high, theirs->high)};
    if (shared.low <= shared.high) both.ranges_.push_back(shared);
    ++(mine->high < theirs->high ? mine : theirs);
  }
  return both;
}

CharacterSet CharacterSet::operator~() const {
  std::vector<Range> gaps;
  char32_t next = 0;
  for (const auto [low, high] : ranges_) {
    if (low > next) gaps.push_back({next, low - 1});
    next = high + 1;
  }
  gaps.push_back({next, last});
  return CharacterSet(std::move(gaps));
}

bool CharacterSet::contains(char32_t code) const {
  const auto found = std::ranges::lower_bound(ranges_, code, {}, &Range::high);
  return found != ranges_.end() && found->low <= code;
}

std::vector<std::vector<ByteRange>> CharacterSet::utf8() const {
  std::vector<std::vector<ByteRange>> runs;
  for (auto [low, high] : ranges_) {
    while (low <= high) {
      const char32_t end = end_of_run(low, high);
      std::string first;
      std::string second;
      append_utf8(first, low);
      append_utf8(second, end);
      std::vector<ByteRange>& run = runs.emplace_back();
      for (size_t i = 0; i < first.size(); ++i)
        run.push_back({static_cast<uint8_t>(first[i]), static_cast<uint8_t>(second[i])});
      low = end + 1;
    }
  }
  return runs;
}

std::u32string characters_of(std::string_view text) {
  std::u32string characters;
  while (!text.empty()) {
    const Utf8Character character = first_utf8(text);
    characters += character.code;
    text.remove_prefix(character.size);
  }
  return characters;
}

}  // namespace treadle::grammar
