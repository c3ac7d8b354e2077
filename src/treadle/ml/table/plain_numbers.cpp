#include "treadle/ml/table/plain_numbers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

namespace treadle::ml {
namespace {

constexpr uint64_t ones = 0x0101010101010101;
constexpr int64_t powers[] = {1, 10, 100, 1000, 10'000, 100'000, 1'000'000, 10'000'000, 100'000'000};

/// The `count` bytes before `end`, from 1 to 8, each less '0', with zeros in front. It reads all 8.
inline uint64_t digits_before(const char* end, int64_t count) {
  uint64_t word = 0;
  std::memcpy(&word, end - sizeof word, sizeof word);
  return (word ^ (ones * '0')) & (~uint64_t{0} << (64 - 8 * count));
}

/// The top bit of each byte that is above 9. Those after the first may be wrong.
inline uint64_t non_digits(uint64_t word) { return ((word + ones * 0x76) | word) & (ones * 0x80); }

inline int64_t value_of(uint64_t word) {
  word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
  word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
  return static_cast<int64_t>((word * 10'000 + (word >> 32)) & 0xFFFFFFFF);
}

[[gnu::noinline]] double parse_long(std::string_view text) {
  double value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && stop == text.data() + text.size() && std::isfinite(value) ? value : NAN;
}

/// Up to 15 digits and their power of ten are both exact, so one division rounds as `from_chars` does.
inline double parse_short(std::string_view text, PlainMarks& marks) {
  const int64_t negative = text[0] == '-' ? 1 : 0;
  const char* begin = text.data() + negative;
  const int64_t size = std::ssize(text) - negative;
  const int64_t run = std::min<int64_t>(size, std::countr_zero(non_digits(digits_before(begin + 8, 8))) / 8);
  const int64_t places = size - run - 1;
  marks.point |= places >= 0;
  if (run > 1) [[unlikely]]
    marks.leading_zero |= text[0] == '0';  // half of all fractions begin with 0: no branch on that
  if (run == 0 || size > 16 || places > 8 || places == 0 || (places > 0 && begin[run] != '.')) return parse_long(text);
  const int64_t whole = value_of(digits_before(begin + run, run));
  const auto sign = static_cast<double>(1 - 2 * negative);
  if (places < 0) return sign * static_cast<double>(whole);
  const uint64_t fraction = digits_before(begin + size, places);
  if (non_digits(fraction) != 0) return parse_long(text);
  return static_cast<double>(whole * powers[places] + value_of(fraction)) /
         (sign * static_cast<double>(powers[places]));
}

/// The same in half the steps, where digits and their point fill at most one word.
inline double parse_word(std::string_view text, PlainMarks& marks) {
  const int64_t negative = text[0] == '-' ? 1 : 0;
  const int64_t size = std::ssize(text) - negative;
  if (size < 3 || size > 8) return parse_short(text, marks);
  const uint64_t word = digits_before(text.data() + text.size(), size);
  const uint64_t point = non_digits(word) >> 7;  // 1 in its byte
  const int places = std::countl_zero(point | 1) / 8;
  const bool is_point = (point & (point - 1)) == 0 && (word >> (56 - 8 * places) & 0xFF) == ('.' ^ '0');
  if (!is_point || places == 0 || places + 1 == size) return parse_short(text, marks);
  marks.point = true;
  if (places + 2 < size) marks.leading_zero |= text[0] == '0';
  const uint64_t digits = (word & (point - 1)) << 8 | (word & -(point << 8));
  return static_cast<double>(value_of(digits)) / static_cast<double>((1 - 2 * negative) * powers[places]);
}

}  // namespace

PlainMarks read_plain_numbers(const Table& table, int64_t column, int64_t first_row, std::span<double> values) {
  const std::string_view all = table.text();
  PlainMarks marks;
  // Finding a cell takes four dependent loads. In a loop of their own, those of many cells overlap.
  std::array<std::string_view, most_plain_numbers> texts;
  for (size_t i = 0; i < values.size(); ++i) {
    texts.at(i) = table.cell(first_row + static_cast<int64_t>(i), column);
  }
  const ptrdiff_t block_bytes = texts.at(values.size() - 1).data() - texts[0].data();
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string_view text = texts[i];
    const auto at = static_cast<size_t>(text.data() - all.data());
    __builtin_prefetch(all.data() + std::min(at + block_bytes, all.size()));  // about where the next call will read
    if (text.empty()) {
      values[i] = NAN;
    } else if (at >= 8 && at + 9 <= all.size()) {  // the short way reads whole words around a cell
      values[i] = parse_word(text, marks);
    } else {
      values[i] = parse_long(text);
      marks = {.point = true, .leading_zero = true};
    }
  }
  return marks;
}

}  // namespace treadle::ml
