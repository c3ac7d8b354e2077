// The filters that make one string or number of their input.
#include <algorithm>
#include <charconv>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/text/jinja/builtin.h"
#include "treadle/text/jinja/formatting.h"
#include "treadle/text/jinja/operators.h"
#include "treadle/text/jinja/printing.h"
#include "treadle/text/jinja/unicode.h"

namespace treadle::jinja {
namespace {

Value as_string(const Value& value) { return value.is_string() ? value : Value(to_text(value)); }

/// A string, or that many spaces.
Text indentation(const Value& width) {
  return width.is_string() ? width.text() : Text(" ").repeated(std::max<int64_t>(width.integer(), 0));
}

Value fallback(const Call& call) {
  const bool missing = call.self.is(Kind::undefined) || (call[1].truth() && !call.self.truth());
  return missing ? call.get(0, Text()) : call.self;
}

Value escape(const Call& call) { return {escape_html(call.self), Kind::markup}; }

Value format(const Call& call) {
  const auto& [positional, named] = call.arguments;
  if (named.size() == 0) return format_percent(as_string(call.self), {positional, Kind::tuple});
  if (!positional.empty()) fail(ErrorKind::invalid_data, "'format' takes arguments by position or by name, not both.");
  return format_percent(as_string(call.self), named);
}

Value indent(const Call& call) {
  const Text prefix = indentation(call.get(0, 4));
  const Value lines = call_string_method(Text(call.self.text()).append("\n"), "splitlines", {true});
  Text result = call[1].truth() ? prefix : Text();
  for (size_t i = 0; i < lines.length(); ++i) {
    const Text& line = lines.items()[i].text();
    const size_t end = line.view().ends_with("\r\n") ? line.size() - 2 : line.previous(line.size());
    if (i > 0 && (end > 0 || call[2].truth())) result.append(prefix);
    result.append(line.part(0, end));
    if (i + 1 < lines.length()) result.append("\n", line.literal(end));
  }
  return {result, call.self.kind()};
}

Value replace(const Call& call) {
  return call_string_method(to_text(call.self), "replace",
                            {to_text(call[0]), to_text(call[1]), call[2].is(Kind::none) ? -1 : call[2]});
}

// Unlike the method of this name, the filter starts a word only after a space, a hyphen or an opening bracket.
Value title(const Call& call) {
  const Text text = to_text(call.self);
  const auto separates = [&](size_t at) {
    return is_space(text.code(at)) || std::string_view("-({[<").find(text.view()[at]) != Text::npos;
  };
  Text result;
  for (size_t begin = 0; begin < text.size();) {
    const size_t second = text.next(begin);
    size_t end = second;
    while (end < text.size() && separates(end) == separates(begin)) end = text.next(end);
    result.append(change_case(text.part(begin, second), Case::upper));
    result.append(change_case(text.part(second, end), Case::lower));
    begin = end;
  }
  return result;
}

Value shorten(const Call& call) {
  const Value length = call.get(0, 255);
  const Value ending = call.get(2, Text("..."));
  const Value leeway = call[3].is(Kind::none) ? 5 : call[3];
  const int64_t kept = operate(Operator::subtract, length, ending.length()).integer();
  if (kept < 0 || leeway.integer() < 0) fail(ErrorKind::invalid_data, "'truncate' has no room for its ending.");
  if (std::cmp_less_equal(call.self.length(), operate(Operator::add, length, leeway).integer())) return call.self;
  Text text = call.self.text().part(0, call.self.text().offset(kept));
  if (!call[1].truth()) text = text.part(0, text.find_last(" ", text.size()));
  return operate(Operator::add, {text, call.self.kind()}, ending);
}

Value count_words(const Call& call) {
  const Text text = to_text(call.self);
  size_t count = 0;
  bool inside = false;
  for (size_t at = 0; at < text.size(); at = text.next(at)) {
    const bool was_inside = std::exchange(inside, text.view()[at] == '_' || is_alphanumeric(text.code(at)));
    if (inside && !was_inside) ++count;
  }
  return count;
}

Value dump_json(const Call& call) {
  JsonStyle style{.ensure_ascii = call[0].truth(), .sort_keys = call[3].truth()};
  if (!call[1].is(Kind::none)) style.indent = indentation(call[1]);
  const Items separators =
      call[2].is(Kind::none) ? Items{Text(style.indent ? "," : ", "), Text(": ")} : collect(call[2]);
  if (separators.size() != 2) fail(ErrorKind::invalid_data, "'tojson' needs two separators.");
  style.item_separator = separators[0].text();
  style.key_separator = separators[1].text();
  return to_json(call.self, style);
}

/// A number as `from_chars` reads it: without spaces around it, a plus before it or underscores between its digits.
std::string numeral(const Value& value) {
  const Text text = call_string_method(value, "strip").text();
  const std::string_view bytes = text.view();
  std::string result;
  for (size_t at = 0; at < text.size(); at = text.next(at)) {
    const char32_t code = text.code(at);
    if (code > 0x7F && is_decimal(code)) fail(ErrorKind::unsupported, "only the digits 0 to 9 are read as a number.");
    const bool leads = at + 1 < text.size() && bytes[at + 1] != '-';
    const bool groups =
        code == '_' && at > 0 && leads && is_decimal(text.code(text.previous(at))) && is_decimal(text.code(at + 1));
    if (!groups && !(code == '+' && at == 0 && leads)) result += bytes[at];
  }
  return result;
}

template <class Number>
std::optional<Number> read_number(const std::string& text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (end != text.data() + text.size() || error == std::errc::invalid_argument) return std::nullopt;
  if (error != std::errc()) fail(ErrorKind::limit, "the number {:.40} does not fit in 64 bits.", text);
  return number;
}

Value to_real(const Call& call) {
  if (call.self.is_number() || call.self.is(Kind::undefined)) return call.self.number();
  const auto number = call.self.is_string() ? read_number<double>(numeral(call.self)) : std::nullopt;
  return number ? Value(*number) : call.get(0, 0.0);
}

Value to_integer(const Call& call) {
  if (call.self.is_integer() || call.self.is(Kind::undefined)) return call.self.integer();
  if (call.self.is(Kind::real) && !std::isnan(call.self.number())) return truncate(call.self.number());
  if (call.self.is_string()) {
    const std::string text = numeral(call.self);
    if (const auto whole = read_number<int64_t>(text)) return *whole;
    if (const auto real = read_number<double>(text); real && std::isfinite(*real)) return truncate(*real);
  }
  return call.get(0, 0);
}

Value round_number(const Call& call) {
  const int64_t digits = call.get(0, 0).integer();
  const Text method = call.get(1, Text("common")).text();
  if (digits < 0 || digits > 18) fail(ErrorKind::unsupported, "'round' supports a precision from 0 to 18.");
  if (method.view() == "common") {
    if (call.self.is_integer()) return call.self.integer();
    spend(256);  // a large float has hundreds of digits
    return *read_number<double>(formatted("{:.{}f}", call.self.number(), digits));
  }
  if (method.view() != "ceil" && method.view() != "floor") {
    fail(ErrorKind::invalid_data, "the method of 'round' must be common, ceil or floor.");
  }
  const double scale = std::pow(10.0, digits);
  const double scaled = call.self.number() * scale;
  return static_cast<double>(truncate(method.view() == "ceil" ? std::ceil(scaled) : std::floor(scaled))) / scale;
}

Value absolute(const Call& call) {
  if (!call.self.is_integer()) return std::abs(call.self.number());
  return call.self.integer() < 0 ? negate(call.self) : call.self.integer();
}

constexpr Builtin filters[] = {
    {"abs", "", absolute},
    {"capitalize", "", [](const Call& call) { return call_string_method(as_string(call.self), "capitalize"); }},
    {"center", "width?",
     [](const Call& call) { return call_string_method(as_string(call.self), "center", {call.get(0, 80)}); }},
    {"d", "default_value? boolean?", fallback},
    {"default", "default_value? boolean?", fallback},
    {"e", "", escape},
    {"escape", "", escape},
    {"float", "default?", to_real},
    {"format", "*", format},
    {"indent", "width? first? blank?", indent},
    {"int", "default?", to_integer},
    {"lower", "", [](const Call& call) { return call_string_method(as_string(call.self), "lower"); }},
    {"replace", "old new count?", replace},
    {"round", "precision? method?", round_number},
    {"safe", "", [](const Call& call) { return Value(to_text(call.self), Kind::markup); }},
    {"string", "", [](const Call& call) { return as_string(call.self); }},
    {"title", "", title},
    {"tojson", "ensure_ascii? indent? separators? sort_keys?", dump_json},
    {"trim", "chars?", [](const Call& call) { return call_string_method(as_string(call.self), "strip", {call[0]}); }},
    {"truncate", "length? killwords? end? leeway?", shorten},
    {"upper", "", [](const Call& call) { return call_string_method(as_string(call.self), "upper"); }},
    {"wordcount", "", count_words},
};

}  // namespace

std::span<const Builtin> scalar_filters() { return filters; }

}  // namespace treadle::jinja
