// The methods of Python's `str`. Results are built from parts of the arguments, and so keep their marks.
#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/text/jinja/access.h"
#include "treadle/text/jinja/builtin.h"
#include "treadle/text/jinja/formatting.h"
#include "treadle/text/jinja/unicode.h"

namespace treadle::jinja {
namespace {

enum class Side { left, right, both };

/// A result of the same kind as the method's owner, so that markup stays markup.
Value like(const Call& call, Text text) { return {std::move(text), call.self.kind()}; }

/// The owner of a method that would have to escape its arguments if it were markup.
const Text& plain(const Call& call) {
  if (call.self.is(Kind::markup)) fail(ErrorKind::unsupported, "this method is not supported on a string marked safe.");
  return call.self.text();
}

std::string_view separator_of(const Value& value) {
  if (value.text().empty()) fail(ErrorKind::invalid_data, "a separator cannot be empty.");
  return value.text().view();
}

Text stripped(const Text& text, Side side, const Value& characters = {}) {
  const Text* listed = characters.is(Kind::none) ? nullptr : &characters.text();
  const auto strips = [&](size_t at) {
    if (listed == nullptr) return is_space(text.code(at));
    return listed->find(text.view().substr(at, text.next(at) - at)) != Text::npos;
  };
  size_t begin = 0;
  size_t end = text.size();
  while (side != Side::right && begin < end && strips(begin)) begin = text.next(begin);
  while (side != Side::left && begin < end && strips(text.previous(end))) end = text.previous(end);
  return text.part(begin, end);
}

template <Side side>
Value strip(const Call& call) {
  return like(call, stripped(call.self.text(), side, call[0]));
}

/// The two sides of a separator.
struct Cut {
  Text before;
  Text after;
};

std::optional<Cut> cut_at_space(const Text& text, Side side) {
  if (side == Side::left) {
    for (size_t at = 0; at < text.size(); at = text.next(at)) {
      if (is_space(text.code(at))) return Cut{text.part(0, at), stripped(text.part(at), side)};
    }
    return std::nullopt;
  }
  for (size_t at = text.size(); at > 0; at = text.previous(at)) {
    if (is_space(text.code(text.previous(at)))) return Cut{stripped(text.part(0, at), side), text.part(at)};
  }
  return std::nullopt;
}

std::optional<Cut> cut_at(const Text& text, Side side, std::string_view separator) {
  const size_t at = side == Side::left ? text.find(separator) : text.find_last(separator, text.size());
  if (at == Text::npos) return std::nullopt;
  return Cut{text.part(0, at), text.part(at + separator.size())};
}

template <Side side>
Value split(const Call& call) {
  const Value separator = call[0];
  const bool at_spaces = separator.is(Kind::none);
  const std::string_view needle = at_spaces ? "" : separator_of(separator);
  Text rest = at_spaces ? stripped(call.self.text(), side) : call.self.text();
  Items parts;
  for (auto cuts = static_cast<uint64_t>(call.get(1, -1).integer()); cuts > 0; --cuts) {
    const std::optional<Cut> cut = at_spaces ? cut_at_space(rest, side) : cut_at(rest, side, needle);
    if (!cut) break;
    parts.push(like(call, side == Side::left ? cut->before : cut->after));
    rest = side == Side::left ? cut->after : cut->before;
  }
  if (!at_spaces || !rest.empty()) parts.push(like(call, rest));
  return side == Side::left ? std::move(parts) : parts.reversed();
}

template <Side side>
Value partition(const Call& call) {
  const Text& text = plain(call);
  const Cut whole = side == Side::left ? Cut{.before = text} : Cut{.after = text};
  const Cut cut = cut_at(text, side, separator_of(call[0])).value_or(whole);
  return {Items{cut.before, text.part(cut.before.size(), text.size() - cut.after.size()), cut.after}, Kind::tuple};
}

Value split_lines(const Call& call) {
  const Text& text = call.self.text();
  Items lines;
  for (size_t begin = 0; begin < text.size();) {
    size_t end = begin;
    while (end < text.size() && !is_line_break(text.code(end))) end = text.next(end);
    const size_t after = text.view().substr(end).starts_with("\r\n") ? end + 2 : text.next(end);
    lines.push(like(call, text.part(begin, call[0].truth() ? after : end)));
    begin = after;
  }
  return lines;
}

Value replace(const Call& call) {
  const Text& text = plain(call);
  const Text old = call[0].text();
  const Text replacement = call[1].text();
  Text result;
  size_t done = 0;
  size_t at = text.find(old.view());
  for (auto count = static_cast<uint64_t>(call.get(2, -1).integer()); count > 0 && at != Text::npos; --count) {
    spend();
    result.append(text.part(done, at)).append(replacement);
    done = at + old.size();
    at = text.find(old.view(), old.empty() ? text.next(at) : done);
  }
  return result.empty() ? text.part(done) : result.append(text.part(done));
}

Value join(const Call& call) {
  const Text& separator = plain(call);
  const Items items = collect(call[0]);
  Text result;
  for (size_t i = 0; i < items.size(); ++i) result.append(i > 0 ? separator : Text()).append(items[i].text());
  return result;
}

/// The part of a string that the optional arguments `start` and `end` choose.
struct Window {
  Text text;
  int64_t first = 0;  // in code points
};

/// Nothing where the start lies past the end, so that not even an empty string is found.
std::optional<Window> window(const Call& call) {
  if (call[1].is(Kind::none) && call[2].is(Kind::none)) return Window{call.self.text()};
  const auto length = static_cast<int64_t>(call.self.length());
  const auto place = [&](const Value& index, int64_t fallback) {
    if (index.is(Kind::none)) return fallback;
    return index.integer() < 0 ? std::max<int64_t>(index.integer() + length, 0) : index.integer();
  };
  const int64_t first = place(call[1], 0);
  if (first > std::min(place(call[2], length), length)) return std::nullopt;
  return Window{get_slice(call.self, call[1], call[2], {}).text(), first};
}

template <Side side>
Value find(const Call& call) {
  const Text needle = call[0].text();
  const std::optional<Window> part = window(call);
  const std::optional<Cut> cut = part ? cut_at(part->text, side, needle.view()) : std::nullopt;
  return cut ? part->first + static_cast<int64_t>(cut->before.length()) : -1;
}

template <Side side>
Value index(const Call& call) {
  Value found = find<side>(call);
  if (found.integer() < 0) fail(ErrorKind::invalid_data, "index: the substring was not found.");
  return found;
}

Value count(const Call& call) {
  const Text needle = call[0].text();
  const std::optional<Window> part = window(call);
  if (!part) return 0;
  if (needle.empty()) return part->text.length() + 1;
  size_t found = 0;
  for (size_t at = 0; (at = part->text.find(needle.view(), at)) != Text::npos; at += needle.size()) ++found;
  return found;
}

bool has_affix(const Text& text, Side side, const Text& affix) {
  spend_on_bytes(affix.size());
  return side == Side::left ? text.view().starts_with(affix.view()) : text.view().ends_with(affix.view());
}

template <Side side>
Value matches_affix(const Call& call) {
  const std::optional<Window> part = window(call);
  const Items affixes = call[0].is(Kind::tuple) ? collect(call[0]) : Items{call[0].text()};
  return part &&
         std::ranges::any_of(affixes, [&](const Value& affix) { return has_affix(part->text, side, affix.text()); });
}

template <Side side>
Value remove_affix(const Call& call) {
  const Text& text = call.self.text();
  const size_t size = has_affix(text, side, call[0].text()) ? call[0].text().size() : 0;
  return like(call, side == Side::left ? text.part(size) : text.part(0, text.size() - size));
}

template <char align>
Value justify(const Call& call) {
  const Text fill = call.get(1, Text(" ")).text();
  if (fill.length() != 1) fail(ErrorKind::invalid_data, "the fill must be exactly one character.");
  const int64_t width = call[0].integer();
  Text text = plain(call);
  // Unlike a format, `center` puts the odd fill on the left when the width is odd.
  if (align == '^' && width % 2 == 1 && text.length() % 2 == 0 && width > static_cast<int64_t>(text.length())) {
    text = Text(fill).append(text);
  }
  return pad(text, width, align, fill);
}

Value fill_zeros(const Call& call) {
  const Text& text = call.self.text();
  const int sign = text.view().starts_with('-') || text.view().starts_with('+') ? 1 : 0;
  const int64_t width = std::max<int64_t>(call[0].integer(), 0) - sign;
  return like(call, text.part(0, sign).append(pad(text.part(sign), width, '>', Text("0"))));
}

template <Case target>
Value to_case(const Call& call) {
  return like(call, change_case(call.self.text(), target));
}

template <bool (*belongs)(char32_t)>
Value consists_of(const Call& call) {
  const Text& text = call.self.text();
  for (size_t at = 0; at < text.size(); at = text.next(at)) {
    if (!belongs(text.code(at))) return false;
  }
  return !text.empty();
}

constexpr Builtin methods[] = {
    {"capitalize", "", to_case<Case::capitalized>},
    {"center", "/width fillchar?", justify<'^'>},
    {"count", "/sub start? end?", count},
    {"endswith", "/suffix start? end?", matches_affix<Side::right>},
    {"find", "/sub start? end?", find<Side::left>},
    {"format", "*", [](const Call& call) -> Value { return format_braces(call.self, call.arguments); }},
    {"index", "/sub start? end?", index<Side::left>},
    {"isalnum", "", consists_of<is_alphanumeric>},
    {"isalpha", "", consists_of<is_letter>},
    {"isascii", "", [](const Call& call) -> Value { return call.self.length() == call.self.text().size(); }},
    {"isdecimal", "", consists_of<is_decimal>},
    {"isdigit", "", consists_of<is_digit>},
    {"islower", "", [](const Call& call) -> Value { return has_case(call.self.text(), Case::lower); }},
    {"isspace", "", consists_of<is_space>},
    {"isupper", "", [](const Call& call) -> Value { return has_case(call.self.text(), Case::upper); }},
    {"join", "/iterable", join},
    {"ljust", "/width fillchar?", justify<'<'>},
    {"lower", "", to_case<Case::lower>},
    {"lstrip", "/chars?", strip<Side::left>},
    {"partition", "/sep", partition<Side::left>},
    {"removeprefix", "/prefix", remove_affix<Side::left>},
    {"removesuffix", "/suffix", remove_affix<Side::right>},
    {"replace", "/old new count?", replace},
    {"rfind", "/sub start? end?", find<Side::right>},
    {"rindex", "/sub start? end?", index<Side::right>},
    {"rjust", "/width fillchar?", justify<'>'>},
    {"rpartition", "/sep", partition<Side::right>},
    {"rsplit", "sep? maxsplit?", split<Side::right>},
    {"rstrip", "/chars?", strip<Side::right>},
    {"split", "sep? maxsplit?", split<Side::left>},
    {"splitlines", "keepends?", split_lines},
    {"startswith", "/prefix start? end?", matches_affix<Side::left>},
    {"strip", "/chars?", strip<Side::both>},
    {"title", "", to_case<Case::title>},
    {"upper", "", to_case<Case::upper>},
    {"zfill", "/width", fill_zeros},
};

}  // namespace

std::span<const Builtin> string_methods() { return methods; }

}  // namespace treadle::jinja
