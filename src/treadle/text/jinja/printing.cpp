#include "treadle/text/jinja/printing.h"

#include <cmath>

#include "treadle/base/format.h"
#include "treadle/text/jinja/operators.h"
#include "treadle/text/jinja/unicode.h"

namespace treadle::jinja {
namespace {

/// `escape` gives the replacement for a code point, or nothing to keep it.
template <class Escape>
void append_escaped(Text& output, const Text& text, const Escape& escape) {
  size_t kept = 0;
  for (size_t at = 0; at < text.size(); at = text.next(at)) {
    const std::string replacement = escape(text.code(at));
    if (replacement.empty()) continue;
    output.append(text.part(kept, at)).append(replacement, text.literal(at));
    kept = text.next(at);
  }
  output.append(text.part(kept));
}

std::string escape_in_quotes(char32_t code, char quote) {
  if (code == '\\' || code == static_cast<char32_t>(quote)) return {'\\', static_cast<char>(code)};
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  return code == '\t' ? "\\t" : "";
}

std::string number_text(const Value& number) {
  spend(4);
  if (number.is_integer()) return std::to_string(number.integer());
  if (std::isnan(number.number())) return "nan";
  // fmt gives the shortest digits, and turns to an exponent at the same sizes as Python.
  std::string text = formatted("{}", number.number());
  if (text.find_first_of(".en") == Text::npos) text += ".0";
  return text;
}

void append_quoted(Text& output, const Text& text) {
  const std::string_view quote = text.find("'") != Text::npos && text.find("\"") == Text::npos ? "\"" : "'";
  append_escaped(output.append(quote), text, [&](char32_t code) {
    const std::string escape = escape_in_quotes(code, quote[0]);
    return !escape.empty() || is_printable(code) ? escape : escape_code(code);
  });
  output.append(quote);
}

void append_representation(Text& output, const Value& value);

void append_items(Text& output, std::string_view open, const Items& items, std::string_view close) {
  output.append(open);
  for (size_t i = 0; i < items.size(); ++i) append_representation(output.append(i > 0 ? ", " : ""), items[i]);
  output.append(close);
}

void append_dict(Text& output, const Dict& dict) {
  output.append("{");
  for (size_t i = 0; i < dict.size(); ++i) {
    append_representation(output.append(i > 0 ? ", " : ""), dict.keys()[i]);
    append_representation(output.append(": "), dict.values()[i]);
  }
  output.append("}");
}

void append_representation(Text& output, const Value& value) {
  switch (value.kind()) {
    case Kind::undefined: output.append("Undefined"); break;
    case Kind::none: output.append("None"); break;
    case Kind::boolean: output.append(value.truth() ? "True" : "False"); break;
    case Kind::integer:
    case Kind::real: output.append(number_text(value)); break;
    case Kind::string: append_quoted(output, value.text()); break;
    case Kind::markup: append_items(output, "Markup(", {value.text()}, ")"); break;
    case Kind::list: append_items(output, "[", value.items(), "]"); break;
    case Kind::tuple: append_items(output, "(", value.items(), value.length() == 1 ? ",)" : ")"); break;
    case Kind::dict_keys: append_items(output, "dict_keys([", value.items(), "])"); break;
    case Kind::dict_values: append_items(output, "dict_values([", value.items(), "])"); break;
    case Kind::dict_items: append_items(output, "dict_items([", value.items(), "])"); break;
    case Kind::dict: append_dict(output, value.dict()); break;
    default: fail(ErrorKind::unsupported, "{} cannot be printed.", value.kind_name());
  }
}

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, Text& output) : style_(style), output_(output) {}

  void write(const Value& value, size_t level) {
    if (value.is_string()) {
      write_string(value.text());
    } else if (value.is(Kind::list) || value.is(Kind::tuple)) {
      write_members("[]", value.length(), level, [&](size_t i) { write(value.items()[i], level + 1); });
    } else if (value.is(Kind::dict)) {
      write_dict(value.dict(), level);
    } else {
      output_.append(scalar(value));
    }
  }

 private:
  static std::string scalar(const Value& value) {
    if (value.is(Kind::none)) return "null";
    if (value.is(Kind::boolean)) return value.truth() ? "true" : "false";
    if (!value.is_number()) value.refuse("something that JSON can hold");
    if (std::isnan(value.number())) return "NaN";
    if (std::isinf(value.number())) return value.number() > 0 ? "Infinity" : "-Infinity";
    return number_text(value);
  }

  std::string escape(uint32_t code) const {
    if (code == '\b') return "\\b";
    if (code == '\f') return "\\f";
    std::string simple = escape_in_quotes(code, '"');
    if (!simple.empty() || (code >= ' ' && (code <= '~' || !style_.ensure_ascii))) return simple;
    spend(4);
    if (code <= 0xFFFF) return formatted("\\u{:04x}", code);
    return formatted("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
  }

  void write_string(const Text& text) {
    append_escaped(output_.append("\""), text, [&](char32_t code) { return escape(code); });
    output_.append("\"");
  }

  void write_dict(const Dict& dict, size_t level) {
    const std::vector<size_t> order = style_.sort_keys ? sorted_order(dict.keys(), false) : std::vector<size_t>();
    write_members("{}", dict.size(), level, [&](size_t i) {
      const size_t index = style_.sort_keys ? order[i] : i;
      const Value& key = dict.keys()[index];
      write_string(key.is_string() ? key.text() : Text(scalar(key)));
      output_.append(style_.key_separator);
      write(dict.values()[index], level + 1);
    });
  }

  template <class Write>
  void write_members(std::string_view brackets, size_t count, size_t level, const Write& write_member) {
    output_.append(brackets.substr(0, 1));
    for (size_t i = 0; i < count; ++i) {
      if (i > 0) output_.append(style_.item_separator);
      start_line(level + 1);
      write_member(i);
    }
    if (count > 0) start_line(level);
    output_.append(brackets.substr(1));
  }

  void start_line(size_t level) {
    if (style_.indent) output_.append("\n").append(style_.indent->repeated(level));
  }

  const JsonStyle& style_;
  Text& output_;
};

}  // namespace

Text to_text(const Value& value) {
  if (value.is_string()) return value.text();
  return value.is(Kind::undefined) ? Text() : represent(value);
}

Text represent(const Value& value) {
  Text output;
  append_representation(output, value);
  return output;
}

Text escape_html(const Value& value) {
  if (value.is(Kind::markup)) return value.text();
  Text output;
  append_escaped(output, to_text(value), [](char32_t code) {
    switch (code) {
      case '&': return "&amp;";
      case '<': return "&lt;";
      case '>': return "&gt;";
      case '\'': return "&#39;";
      case '"': return "&#34;";
      default: return "";
    }
  });
  return output;
}

std::string escape_code(char32_t code) {
  spend(4);
  const auto number = static_cast<uint32_t>(code);
  if (number <= 0xFF) return formatted("\\x{:02x}", number);
  return number <= 0xFFFF ? formatted("\\u{:04x}", number) : formatted("\\U{:08x}", number);
}

Text to_json(const Value& value, const JsonStyle& style) {
  Text output;
  JsonWriter(style, output).write(value, 0);
  return output;
}

}  // namespace treadle::jinja
