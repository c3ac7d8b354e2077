#include "treadle/text/grammar/regex.h"

#include <utf8proc.h>

#include <algorithm>
#include <map>

#include "treadle/base/format.h"

namespace treadle::grammar {
namespace {

/// Dialects disagree on some classes. Only what matches in all is generated, so a negation needs what matches in any.
struct Class {
  CharacterSet surely;
  CharacterSet possibly;

  Class operator~() const { return {~possibly, ~surely}; }
  bool is_single() const {
    return surely.ranges().size() == 1 && surely == possibly && surely.ranges()[0].low == surely.ranges()[0].high;
  }
};

Class exactly(const CharacterSet& characters) { return {characters, characters}; }
Class single(char32_t code) { return exactly(CharacterSet::between(code, code)); }
Class ascii_or_more(const CharacterSet& ascii) { return {ascii, ascii | ~CharacterSet::between(0, 0x7F)}; }

Class spaces() {
  const CharacterSet ascii = CharacterSet::of(U" \t\n\v\f\r");
  return {ascii, ascii | CharacterSet({{0x1C, 0x1F}, {0x85, 0x85}, {0x2000, 0x200A}}) |
                     CharacterSet::of(U"\u00A0\u1680\u2028\u2029\u202F\u205F\u3000\uFEFF")};
}

/// The characters of each general category, by its name of one or of two letters.
const std::map<std::u32string, CharacterSet>& categories() {
  static const auto table = [] {
    std::map<std::string_view, std::vector<CharacterSet::Range>> runs;
    std::string_view current;
    for (char32_t code = 0; code <= CharacterSet::last; ++code) {
      const std::string_view name(utf8proc_category_string(static_cast<utf8proc_int32_t>(code)), 2);
      if (name != current) runs[current = name].push_back({code, code});
      runs[name].back().high = code;
    }
    std::map<std::u32string, CharacterSet> sets;
    for (const auto& [name, ranges] : runs) {
      CharacterSet& group = sets[characters_of(name.substr(0, 1))];
      group = group | (sets[characters_of(name)] = CharacterSet(ranges));
    }
    return sets;
  }();
  return table;
}

class Parser {
 public:
  Parser(std::string_view pattern, Budget& budget) : text_(characters_of(pattern)), budget_(budget) {}

  Regex whole() {
    Regex regex = choice(0);
    if (!at_end()) invalid("a ) closes no group");
    return regex;
  }

 private:
  static constexpr int most_depth = 64;

  [[noreturn]] void invalid(std::string_view what) const {
    fail(ErrorKind::invalid_argument, "{}, at character {}.", what, place_);
  }
  [[noreturn]] static void refuse(std::string_view what) {
    fail(ErrorKind::unsupported, "{} cannot be enforced while generating.", what);
  }

  bool at_end() const { return place_ == text_.size(); }
  bool sees(std::u32string_view start) const { return std::u32string_view(text_).substr(place_).starts_with(start); }
  bool take(std::u32string_view start) {
    if (!sees(start)) return false;
    place_ += start.size();
    return true;
  }
  char32_t next() {
    if (at_end()) invalid("it ends too soon");
    return text_[place_++];
  }
  std::u32string until(char32_t end) {
    std::u32string text;
    for (char32_t code = next(); code != end; code = next()) text += code;
    return text;
  }

  Regex choice(int depth) {
    if (depth > most_depth) fail(ErrorKind::limit, "its groups nest more than {} deep.", most_depth);
    Regex options = {.kind = Regex::Kind::choice};
    do {
      Regex sequence;
      while (!at_end() && !sees(U"|") && !sees(U")")) sequence.parts.push_back(repeated(atom(depth)));
      options.parts.push_back(std::move(sequence));
    } while (take(U"|"));
    return options;
  }

  std::optional<size_t> count() {
    std::optional<size_t> value;
    while (!at_end() && text_[place_] >= '0' && text_[place_] <= '9')
      value = std::min<size_t>(value.value_or(0) * 10 + (next() - '0'), INT32_MAX);
    return value;
  }

  /// Reads `{n}`, `{n,}` or `{n,m}`. Any other brace is an ordinary character.
  bool counted(Regex& repetition) {
    const size_t start = place_;
    if (!take(U"{")) return false;
    const std::optional<size_t> least = count();
    repetition.most = take(U",") ? count() : least;
    if (!(least || repetition.most) || !take(U"}")) {
      place_ = start;
      return false;
    }
    if (!least) invalid("a repetition has no lower bound");
    repetition.least = *least;
    if (repetition.most && *repetition.most < *least) invalid("a repetition's bounds are out of order");
    return true;
  }

  Regex repeated(Regex part) {
    Regex repetition = {.kind = Regex::Kind::repetition};
    if (take(U"+")) {
      repetition.least = 1;
    } else if (take(U"?")) {
      repetition.most = 1;
    } else if (!take(U"*") && !counted(repetition)) {
      return part;
    }
    take(U"?");  // laziness changes where a match ends, not whether there is one
    repetition.parts.push_back(std::move(part));
    return repetition;
  }

  Regex group(int depth) {
    if (sees(U"?=") || sees(U"?!")) refuse("a lookahead");
    if (sees(U"?<=") || sees(U"?<!")) refuse("a lookbehind");
    if (take(U"?<") || take(U"?P<")) {
      until('>');
    } else if (!take(U"?:") && sees(U"?")) {
      refuse("a group with flags");
    }
    Regex inner = choice(depth + 1);
    if (!take(U")")) invalid("a ( is never closed");
    return inner;
  }

  Regex atom(int depth) {
    if (take(U"(")) return group(depth);
    if (take(U"^")) return {.kind = Regex::Kind::text_start};
    if (take(U"$")) return {.kind = Regex::Kind::text_end};
    if (sees(U"*") || sees(U"+") || sees(U"?")) invalid("there is nothing to repeat");
    if (sees(U"\\b") || sees(U"\\B")) refuse("a word boundary");
    if (take(U".")) return {.kind = Regex::Kind::characters, .characters = ~CharacterSet::of(U"\n\r\u2028\u2029")};
    return {.kind = Regex::Kind::characters, .characters = (take(U"[") ? bracket() : member()).surely};
  }

  Class bracket() {
    const bool negated = take(U"^");
    Class all;
    while (!take(U"]")) {
      if (at_end()) invalid("a [ is never closed");
      Class part = member();
      if (part.is_single() && !sees(U"-]") && take(U"-")) {
        const Class end = member();
        if (!end.is_single() || end.surely < part.surely) invalid("a range is out of order");
        part = exactly(CharacterSet::between(part.surely.ranges()[0].low, end.surely.ranges()[0].low));
      }
      all = {all.surely | part.surely, all.possibly | part.possibly};
      budget_.spend(all.possibly.ranges().size());
    }
    return negated ? ~all : all;
  }

  Class member() {
    const char32_t code = next();
    Class found = code == '\\' ? escape() : single(code);
    budget_.spend(1 + found.possibly.ranges().size());
    return found;
  }

  char32_t hexadecimal(std::u32string_view digits) const {
    char32_t value = 0;
    for (const char32_t digit : digits) {
      const size_t found = std::u32string_view(U"0123456789abcdef").find(digit >= 'A' ? digit | 0x20 : digit);
      value = value * 16 + static_cast<char32_t>(found);
      if (found == std::u32string_view::npos || value > CharacterSet::last) invalid("an escape is malformed");
    }
    return value;
  }

  char32_t hexadecimal(size_t digits) {
    std::u32string text;
    while (text.size() < digits) text += next();
    return hexadecimal(text);
  }

  char32_t unicode_escape() {
    if (take(U"{")) return hexadecimal(until('}'));
    const char32_t code = hexadecimal(4);
    if (code < 0xD800 || code > 0xDFFF) return code;
    const char32_t low = code < 0xDC00 && take(U"\\u") ? hexadecimal(4) : 0;
    if (low < 0xDC00 || low > 0xDFFF) refuse("half of a surrogate pair");
    return 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
  }

  Class category() {
    const auto found = categories().find(take(U"{") ? until('}') : std::u32string(1, next()));
    if (found == categories().end()) refuse("a Unicode property other than a general category");
    return exactly(found->second);
  }

  std::optional<Class> named_class(char32_t letter) {
    if (letter == 'd') return ascii_or_more(CharacterSet::between('0', '9'));
    if (letter == 'w') return ascii_or_more(CharacterSet({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}));
    if (letter == 's') return spaces();
    if (letter == 'p') return category();
    return std::nullopt;
  }

  Class escape() {
    const char32_t code = next();
    const bool capital = code >= 'A' && code <= 'Z';
    if (const std::optional<Class> named = named_class(capital ? code | 0x20 : code)) return capital ? ~*named : *named;
    if (code == 'x') return single(hexadecimal(2));
    if (code == 'u') return single(unicode_escape());
    if (const size_t found = std::u32string_view(U"0btnvfr").find(code); found != std::u32string_view::npos)
      return single(U"\0\b\t\n\v\f\r"[found]);
    if ((code >= '1' && code <= '9') || code == 'k') refuse("a backreference");
    if (capital || (code >= 'a' && code <= 'z')) refuse(formatted("the escape \\{}", static_cast<char>(code)));
    return single(code);
  }

  std::u32string text_;
  size_t place_ = 0;
  Budget& budget_;
};

}  // namespace

Regex parse_regex(std::string_view pattern, Budget& budget) { return Parser(pattern, budget).whole(); }

}  // namespace treadle::grammar
