#include "treadle/text/jinja/formatting.h"

#include <cmath>

#include "treadle/base/format.h"
#include "treadle/text/jinja/operators.h"
#include "treadle/text/jinja/printing.h"

namespace treadle::jinja {
namespace {

struct Layout {
  Text fill{" "};
  char align = 0;
  bool plus = false;
  bool zeros = false;
  int width = 0;
  int precision = -1;
  char type = 0;
};

/// Takes the first character if it is one of the choices.
char take(std::string_view& rest, std::string_view choices) {
  if (rest.empty() || choices.find(rest[0]) == Text::npos) return 0;
  spend();
  const char taken = rest[0];
  rest.remove_prefix(1);
  return taken;
}

int take_number(std::string_view& rest) {
  constexpr int largest = 1000;
  int number = 0;
  while (const char digit = take(rest, "0123456789")) {
    number = number * 10 + (digit - '0');
    if (number > largest) fail(ErrorKind::limit, "a number in a format is larger than {}.", largest);
  }
  return number;
}

void take_sizes(std::string_view& rest, Layout& layout) {
  layout.plus = take(rest, "+") != 0;
  layout.zeros = take(rest, "0") != 0;
  layout.width = take_number(rest);
  if (take(rest, ".") != 0) layout.precision = take_number(rest);
}

[[noreturn]] void refuse_format(const Text& pattern) {
  fail(ErrorKind::unsupported, "the format {} is malformed or not supported.",
       represent(pattern.part(0, pattern.offset(80))).view());
}

const Text& plain_pattern(const Value& pattern) {
  if (pattern.is(Kind::markup)) fail(ErrorKind::unsupported, "a string marked safe cannot be a format.");
  return pattern.text();
}

std::string unsigned_digits(const Value& value, const Layout& layout) {
  const int precision = layout.precision < 0 ? 6 : layout.precision;
  spend(16 + precision);
  if (layout.type == 'f') return formatted("{:.{}f}", std::abs(value.number()), precision);
  if (layout.type == 'e') return formatted("{:.{}e}", std::abs(value.number()), precision);
  if (layout.type == 'g') return formatted("{:.{}g}", std::abs(value.number()), std::max(precision, 1));
  if (layout.precision >= 0) fail(ErrorKind::unsupported, "a precision needs the format type f, e, g or s.");
  if (layout.type == 0 && value.is(Kind::real)) return std::string(to_text(std::abs(value.number())).view());
  const auto bits = static_cast<uint64_t>(value.integer());
  const uint64_t magnitude = value.integer() < 0 ? 0 - bits : bits;
  if (layout.type == 'x') return formatted("{:x}", magnitude);
  return layout.type == 'X' ? formatted("{:X}", magnitude) : std::to_string(magnitude);
}

Text lay_out_number(const Value& value, const Layout& layout) {
  Text sign(layout.plus ? "+" : "");
  if (std::signbit(value.number()) && !std::isnan(value.number())) sign = Text("-");
  const Text digits(unsigned_digits(value, layout));
  if (layout.zeros && layout.align == 0) {
    return sign.append(pad(digits, layout.width - static_cast<int64_t>(sign.size()), '>', Text("0")));
  }
  return pad(sign.append(digits), layout.width, layout.align == 0 ? '>' : layout.align, layout.fill);
}

Text lay_out_text(const Text& text, const Layout& layout, char usual_align) {
  return pad(layout.precision < 0 ? text : text.part(0, text.offset(layout.precision)), layout.width,
             layout.align == 0 ? usual_align : layout.align, layout.fill);
}

Text percent_field(const Value& value, Layout layout) {
  if (layout.type == 's') return lay_out_text(to_text(value), layout, '>');
  if (layout.type == 'r') return lay_out_text(represent(value), layout, '>');
  const bool truncates = (layout.type == 'd' || layout.type == 'i') && value.is(Kind::real);
  return lay_out_number(truncates ? Value(truncate(value.number())) : value, layout);
}

Text brace_field(const Value& value, const Text& specification) {
  if (specification.empty()) return to_text(value);
  Layout layout;
  std::string_view rest = specification.view().substr(specification.next(0));
  layout.align = take(rest, "<>^");
  if (layout.align != 0) {
    layout.fill = specification.part(0, specification.next(0));
  } else {
    rest = specification.view();
    layout.align = take(rest, "<>^");
  }
  take_sizes(rest, layout);
  layout.type = take(rest, value.is_number() ? "dxXfeg" : "s");
  if (!rest.empty() || (layout.zeros && layout.align != 0)) refuse_format(specification);
  if (value.is_number()) return lay_out_number(value, layout);
  if (layout.plus || layout.zeros) refuse_format(specification);
  return lay_out_text(value.text(), layout, '<');
}

/// The arguments of `str.format`, which fields take in turn, by number or by name.
class Fields {
 public:
  explicit Fields(const Arguments& arguments) : arguments_(arguments) {}

  Text fill(const Text& field) {
    const size_t colon = std::min(field.find(":"), field.size());
    const size_t bang = std::min(field.find("!"), colon);
    Value value = find(field.part(0, bang));
    const std::string_view conversion = field.view().substr(bang, colon - bang);
    if (conversion == "!r") {
      value = represent(value);
    } else if (conversion == "!s") {
      value = to_text(value);
    } else if (!conversion.empty()) {
      refuse_format(field);
    }
    return brace_field(value, field.part(colon + 1));
  }

 private:
  Value find(const Text& name) {
    std::string_view rest = name.view();
    const size_t number = take_number(rest);
    if (!rest.empty()) {
      const Value* named = arguments_.named.find(name.view());
      if (named == nullptr) refuse_format(name);
      return *named;
    }
    const size_t index = name.empty() ? taken_++ : number;
    numbered_ = numbered_ || !name.empty();
    if (numbered_ && taken_ > 0) fail(ErrorKind::invalid_data, "a format mixes numbered and unnumbered fields.");
    if (index >= arguments_.positional.size()) fail(ErrorKind::invalid_data, "a format has too few arguments.");
    return arguments_.positional[index];
  }

  const Arguments& arguments_;
  size_t taken_ = 0;
  bool numbered_ = false;
};

const Value& take_named(std::string_view& rest, const Text& pattern, const Dict& values) {
  const size_t close = rest.find(')');
  const Value* named = close == Text::npos ? nullptr : values.find(rest.substr(0, close));
  if (named == nullptr) refuse_format(pattern);
  rest.remove_prefix(close + 1);
  return *named;
}

}  // namespace

Text format_percent(const Value& pattern, const Value& values) {
  const Text& text = plain_pattern(pattern);
  const Items items = values.is(Kind::tuple) ? collect(values) : Items{values};
  Text output;
  size_t taken = 0;
  size_t done = 0;
  for (size_t at = text.find("%"); at != Text::npos; at = text.find("%", done)) {
    output.append(text.part(done, at));
    std::string_view rest = text.view().substr(at + 1);
    if (take(rest, "%") != 0) {
      output.append(text.part(at, at + 1));
    } else {
      const Value* named = take(rest, "(") != 0 ? &take_named(rest, text, values.dict()) : nullptr;
      Layout layout{.align = take(rest, "-") != 0 ? '<' : '\0'};
      take_sizes(rest, layout);
      layout.type = take(rest, "srdixXfeg");
      if (layout.type == 0) refuse_format(text);
      if (named == nullptr && taken >= items.size()) fail(ErrorKind::invalid_data, "a format has too few arguments.");
      output.append(percent_field(named != nullptr ? *named : items[taken], layout));
      ++taken;
    }
    done = text.size() - rest.size();
  }
  // Python lets anything that it could index by name go unused.
  const bool optional = values.is(Kind::dict) || values.is(Kind::list) || values.is(Kind::undefined);
  if (taken < items.size() && !optional) fail(ErrorKind::invalid_data, "a format has too many arguments.");
  return output.append(text.part(done));
}

Text format_braces(const Value& pattern, const Arguments& arguments) {
  const Text& text = plain_pattern(pattern);
  const std::string_view bytes = text.view();
  spend(bytes.size());
  Fields fields(arguments);
  Text output;
  size_t done = 0;
  for (size_t at = bytes.find_first_of("{}"); at != Text::npos; at = bytes.find_first_of("{}", done)) {
    output.append(text.part(done, at));
    if (at + 1 < bytes.size() && bytes[at + 1] == bytes[at]) {
      output.append(text.part(at, at + 1));
      done = at + 2;
      continue;
    }
    const size_t close = bytes.find_first_of("{}", at + 1);
    if (bytes[at] == '}' || close == Text::npos || bytes[close] == '{') refuse_format(text);
    output.append(fields.fill(text.part(at + 1, close)));
    done = close + 1;
  }
  return output.append(text.part(done));
}

Text pad(const Text& text, int64_t width, char align, const Text& fill) {
  const auto length = static_cast<int64_t>(text.length());
  if (width <= length) return text;
  const size_t missing = width - length;
  size_t before = align == '>' ? missing : 0;
  if (align == '^') before = missing / 2;
  return fill.repeated(before).append(text).append(fill.repeated(missing - before));
}

}  // namespace treadle::jinja
