#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>
#include <string>

#include "treadle/ml/table/spelling.h"

namespace treadle::ml {
namespace {

using Marks = std::span<const std::string_view>;

// A mark stands before any that begins or ends it.
constexpr std::string_view currencies[] = {
    "US$", "CA$", "AU$", "NZ$", "HK$", "R$",  "C$",  "A$",  "$",   "€",   "£",   "¥",   "￥",  "₹",   "₩",   "₽",
    "₺",   "₪",   "₫",   "₴",   "₱",   "฿",   "円",  "元",  "USD", "EUR", "GBP", "JPY", "CHF", "CAD", "AUD", "CNY",
    "INR", "BRL", "MXN", "SEK", "NOK", "DKK", "PLN", "CZK", "kr.", "kr",  "zł",  "Kč",  "Rs.", "Rs",  "Fr."};
constexpr std::string_view measures[] = {"%",  "km/h", "mph", "kWh", "kW", "°C", "°F", "m²",  "kg",
                                         "mg", "lbs",  "lb",  "km",  "cm", "mm", "ml", "min", "ms"};
constexpr std::string_view spaces[] = {" ", "\u00A0", "\u202F", "\u2009"};
constexpr std::string_view minus_signs[] = {"-", "\u2212", "\u2013"};
constexpr std::string_view apostrophes[] = {"'", "\u2019"};

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

std::string_view take_front(std::string_view& text, Marks marks) {
  const auto mark = std::ranges::find_if(marks, [&](std::string_view one) { return text.starts_with(one); });
  if (mark == marks.end()) return {};
  text.remove_prefix(mark->size());
  return *mark;
}

std::string_view take_back(std::string_view& text, Marks marks) {
  const auto mark = std::ranges::find_if(marks, [&](std::string_view one) { return text.ends_with(one); });
  if (mark == marks.end()) return {};
  text.remove_suffix(mark->size());
  return *mark;
}

/// A number's digits and separators, and what stood around them.
struct Dressed {
  explicit Dressed(std::string_view text) : digits(text) {
    if (digits.starts_with("=\"") && digits.ends_with('"') && digits.size() > 2) {  // how exports keep zeros from Excel
      digits = digits.substr(2, digits.size() - 3);
    }
    if (digits.starts_with('\'')) digits.remove_prefix(1);
    for (size_t before = 0; before != digits.size() && !digits.empty();) {
      before = digits.size();
      take_marks();
    }
    const size_t space = digits.rfind(' ');
    if (unit.empty() && space != std::string_view::npos && std::ranges::none_of(digits.substr(space), is_digit)) {
      unit = digits.substr(space + 1);
      digits = digits.substr(0, space);
    }
  }

  void take_marks() {
    take_front(digits, spaces);
    take_back(digits, spaces);
    if (digits.size() > 1 && digits.starts_with('(') && digits.ends_with(')')) {
      digits = digits.substr(1, digits.size() - 2);
      ++signs;
      negative = true;
    }
    if (!take_front(digits, minus_signs).empty() || !take_back(digits, minus_signs).empty()) {
      ++signs;
      negative = true;
    }
    if (digits.starts_with('+')) {
      digits.remove_prefix(1);
      ++signs;
    }
    if (unit.empty() && !digits.empty() && !is_digit(digits.back())) unit = take_back(digits, measures);
    if (unit.empty() && !digits.empty() && !is_digit(digits.front())) unit = take_front(digits, currencies);
    if (unit.empty() && !digits.empty() && !is_digit(digits.back())) unit = take_back(digits, currencies);
  }

  std::string_view digits;
  std::string_view unit;
  int signs = 0;
  bool negative = false;
};

/// Copies the digits before the decimal mark. Groups have three digits, or in India two before the last.
bool take_whole_part(std::string_view& text, char separator, std::string& plain, bool& is_grouped) {
  for (int group = 0;; ++group) {
    const size_t size = std::ranges::find_if_not(text, is_digit) - text.begin();
    plain += text.substr(0, size);
    text.remove_prefix(size);
    const bool goes_on = !take_front(text, spaces).empty() || !take_front(text, apostrophes).empty() ||
                         !take_front(text, std::array{std::string_view(&separator, 1)}).empty();
    if (!goes_on) return group == 0 || size == 3;
    is_grouped = true;
    if (group == 0 ? size == 0 || size > 3 || plain[0] == '0' : size != 2 && size != 3) return false;
  }
}

std::optional<double> value_of(const Dressed& number, char decimal, bool& is_grouped) {
  std::string_view text = number.digits;
  std::string plain;
  if (!take_whole_part(text, decimal == '.' ? ',' : '.', plain, is_grouped)) return std::nullopt;
  if (text.starts_with(decimal)) {
    const size_t size = std::find_if_not(text.begin() + 1, text.end(), is_digit) - text.begin();
    (plain += '.') += text.substr(1, size - 1);
    text.remove_prefix(size);
  }
  int exponent = 0;
  if (text.size() > 1 && (text[0] == 'e' || text[0] == 'E')) {
    text.remove_prefix(text[1] == '+' ? 2 : 1);
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), exponent);
    if (error != std::errc() || exponent < -999 || exponent > 999) return std::nullopt;
    text.remove_prefix(end - text.data());
  }
  if (!text.empty() || plain.empty() || plain == ".") return std::nullopt;
  // Moving the exponent, not dividing, gives 15.3% the very bits of 0.153.
  plain += 'e' + std::to_string(exponent - (number.unit == "%" ? 2 : 0));
  double value = 0;
  if (std::from_chars(plain.data(), plain.data() + plain.size(), value).ec != std::errc()) {
    value = exponent < 0 ? 0 : INFINITY;
  }
  return number.negative ? -value : value;
}

}  // namespace

bool is_currency(std::string_view unit) { return std::ranges::count(currencies, unit) > 0; }

bool is_known_unit(std::string_view unit) { return is_currency(unit) || std::ranges::count(measures, unit) > 0; }

Readings read_number(std::string_view text) {
  if (text.size() > 400) return {};
  const Dressed number(text);
  if (number.signs > 1) return {};
  if (number.digits.empty() && number.negative && is_currency(number.unit)) {  // "$ -" is how accounts show 0
    return {.first = 0, .second = 0, .unit = number.unit};
  }
  if (is_word(number.digits, "inf") || is_word(number.digits, "infinity") || number.digits == "∞") {
    return {.first = INFINITY, .second = INFINITY};
  }
  bool grouped[2] = {};
  Readings readings = {
      .first = value_of(number, '.', grouped[0]), .second = value_of(number, ',', grouped[1]), .unit = number.unit};
  readings.is_grouped = (!readings.first || grouped[0]) && (!readings.second || grouped[1]);
  return readings;
}

}  // namespace treadle::ml
