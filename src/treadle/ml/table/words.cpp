#include <algorithm>
#include <span>

#include "treadle/ml/table/spelling.h"

namespace treadle::ml {
namespace {

constexpr std::string_view missing_words[] = {"none", "nil", "missing", "undefined", "blank", "empty"};
constexpr std::string_view missing_marks[] = {
    "na",     "n/a",     "n.a.",    "n.a",      "nan",     "-nan",    "null",  "<na>",   "<null>", "nat",
    "\\n",    "(null)",  "(blank)", "(empty)",  "k.a.",    "?",       "-",     "--",     "---",    "\u2013",
    "\u2014", ".",       "..",      "...",      "#n/a",    "#na",     "#nv",   "#null!", "#num!",  "#ref!",
    "#name?", "#div/0!", "#value!", "#n/a n/a", "1.#qnan", "-1.#ind", "#wert!"};
constexpr std::string_view true_words[] = {"true", "yes", "t", "y", "on", "wahr", "ja", "vrai", "oui"};
constexpr std::string_view false_words[] = {"false", "no", "f", "n", "off", "falsch", "nein", "faux", "non"};

bool is_among(std::string_view text, std::span<const std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return is_word(text, word); });
}

}  // namespace

bool is_word(std::string_view text, std::string_view lower) {
  return std::ranges::equal(text, lower, {}, [](char letter) -> char {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  });
}

std::optional<bool> read_boolean(std::string_view text) {
  if (is_among(text, true_words)) return true;
  return is_among(text, false_words) ? std::optional(false) : std::nullopt;
}

bool is_plain_word(std::string_view text) { return is_among(text, missing_words); }

bool means_missing(std::string_view text) {
  return text.empty() || (text.size() <= 9 && (is_among(text, missing_marks) || is_plain_word(text)));
}

}  // namespace treadle::ml
