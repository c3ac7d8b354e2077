#include "treadle/text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "treadle/base/format.h"
#include "treadle/base/utf8.h"
#include "treadle/text/jinja/limits.h"
#include "treadle/text/jinja/printing.h"
#include "treadle/text/jinja/unicode.h"

namespace treadle::jinja {
namespace {

using Type = Token::Type;
constexpr size_t npos = std::string_view::npos;
constexpr std::string_view decimal_digits = "0123456789";

/// The size of a text without the white space at its end.
size_t trimmed_size(std::string_view text) {
  size_t size = 0;
  for (size_t at = 0; at < text.size();) {
    const Utf8Character character = first_utf8(text.substr(at));
    at += character.size;
    if (!is_space(character.code)) size = at;
  }
  return size;
}

class Lexer {
 public:
  Lexer(std::string_view source, std::string_view name) : source_(source), name_(name) {
    std::ranges::replace(source_, '\r', '\n');
    if (source_.ends_with('\n')) source_.pop_back();
  }

  std::vector<Token> run() {
    while (at_ < source_.size()) {
      size_t open = source_.find('{', at_);
      while (open != npos && !is_one_of(open + 1, "{%#")) open = source_.find('{', open + 1);
      read_data(std::min(open, source_.size()));
      if (open != npos) read_tag();
    }
    add(Type::end, "");
    return std::move(tokens_);
  }

 private:
  [[noreturn]] void refuse(std::string_view message) const { fail_at(name_, line_, message); }

  std::string_view rest(size_t at) const { return std::string_view(source_).substr(std::min(at, source_.size())); }
  bool is_one_of(size_t at, std::string_view choices) const {
    return at < source_.size() && choices.find(source_[at]) != npos;
  }
  void add(Type type, std::string text) { tokens_.push_back({type, line_, std::move(text)}); }

  void move_to(size_t at) {
    line_ += static_cast<int>(std::ranges::count(rest(at_).substr(0, at - at_), '\n'));
    at_ = at;
  }

  size_t after_spaces(size_t at) const {
    while (at < source_.size() && is_space(first_utf8(rest(at)).code)) at += first_utf8(rest(at)).size;
    return at;
  }

  /// Where the content of the tag that opens here begins.
  size_t after_opening(size_t open) const { return open + (is_one_of(open + 2, "-+") ? 3 : 2); }

  /// Where text resumes if the tag closes here, or npos.
  size_t after_closing(size_t at, std::string_view closing) const {
    const bool trims = closing != "}}";
    if (is_one_of(at, "-") && rest(at + 1).starts_with(closing)) return after_spaces(at + 3);
    if (trims && is_one_of(at, "+") && rest(at + 1).starts_with(closing)) return at + 3;
    if (!rest(at).starts_with(closing)) return npos;
    return at + (trims && is_one_of(at + 2, "\n") ? 3 : 2);
  }

  /// Where the closing marker would be if the tag that opens here holds only this word, or npos.
  size_t after_word(size_t open, std::string_view word) const {
    const size_t begin = after_spaces(after_opening(open));
    return rest(begin).starts_with(word) ? after_spaces(begin + word.size()) : npos;
  }

  /// The text up to the tag that opens at `open`.
  void read_data(size_t open) {
    std::string_view text = rest(at_).substr(0, open - at_);
    if (is_one_of(open + 2, "-")) {
      text = text.substr(0, trimmed_size(text));
    } else if (is_one_of(open + 1, "%#") && !is_one_of(open + 2, "+")) {
      const size_t last_line = text.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && trimmed_size(text) <= last_line) text = text.substr(0, last_line);
    }
    if (!text.empty()) add(Type::data, std::string(text));
    move_to(open);
  }

  void read_tag() {
    const char kind = source_[at_ + 1];
    if (kind == '#') return skip_comment();
    if (kind == '{') return read_code(Type::print_begin, Type::print_end, "}}");
    const size_t closing = after_word(at_, "raw");
    if (rest(closing).starts_with("%}")) return read_raw(closing + 2);
    if (rest(closing).starts_with("-%}")) return read_raw(after_spaces(closing + 3));
    read_code(Type::tag_begin, Type::tag_end, "%}");
  }

  void skip_comment() {
    for (size_t at = after_opening(at_); at < source_.size(); ++at) {
      if (const size_t end = after_closing(at, "#}"); end != npos) return move_to(end);
    }
    refuse("this comment is never closed with '#}'.");
  }

  void read_raw(size_t begin) {
    for (size_t open = source_.find("{%", begin); open != npos; open = source_.find("{%", open + 2)) {
      const size_t end = after_closing(after_word(open, "endraw"), "%}");
      if (end == npos) continue;
      move_to(begin);
      read_data(open);
      return move_to(end);
    }
    refuse("this 'raw' has no 'endraw'.");
  }

  void read_code(Type begin, Type end, std::string_view closing) {
    const int first_line = line_;
    add(begin, source_.substr(at_, 2));
    move_to(after_spaces(after_opening(at_)));
    for (brackets_ = 0; at_ < source_.size(); move_to(after_spaces(at_))) {
      if (const size_t after = after_closing(at_, closing); after != npos && brackets_ <= 0) {
        add(end, std::string(closing));
        return move_to(after);
      }
      read_token();
    }
    fail_at(name_, first_line, formatted("this tag is never closed with '{}'.", closing));
  }

  void read_token() {
    if (is_one_of(at_, "'\"")) return read_string();
    if (is_one_of(at_, decimal_digits)) return read_number();
    size_t end = at_;
    while (is_one_of(end, "_") || (end < source_.size() && is_alphanumeric(first_utf8(rest(end)).code))) {
      end += first_utf8(rest(end)).size;
    }
    if (end - at_ > max_name_bytes) {
      fail_at(name_, line_, formatted("a name is longer than {} bytes.", max_name_bytes), ErrorKind::limit);
    }
    if (end == at_) return read_symbol();
    add(Type::name, source_.substr(at_, end - at_));
    at_ = end;
  }

  void read_symbol() {
    const bool doubled = is_one_of(at_, "*/") && source_[at_ + 1] == source_[at_];
    const size_t size = doubled || (is_one_of(at_, "=!<>") && is_one_of(at_ + 1, "=")) ? 2 : 1;
    if (size == 1 && !is_one_of(at_, "+-*/%~[](){}<>=.:|,")) {
      refuse(formatted("unexpected character '{}'.", rest(at_).substr(0, first_utf8(rest(at_)).size)));
    }
    brackets_ += int{is_one_of(at_, "([{")} - int{is_one_of(at_, ")]}")};
    add(Type::symbol, source_.substr(at_, size));
    at_ += size;
  }

  size_t after_digits(size_t at, std::string_view digits = decimal_digits) const {
    while (is_one_of(at, digits) || (is_one_of(at, "_") && is_one_of(at + 1, digits))) ++at;
    return at;
  }

  void read_number() {
    const bool has_base = source_[at_] == '0' && is_one_of(at_ + 1, "xXoObB");
    const size_t whole = has_base ? after_digits(at_ + 2, "0123456789abcdefABCDEF") : after_digits(at_);
    size_t end = whole;
    if (!has_base && source_[at_ - 1] != '.') {  // rows.0.1 is two subscripts
      if (is_one_of(end, ".") && is_one_of(end + 1, decimal_digits)) end = after_digits(end + 1);
      const size_t exponent = end + (is_one_of(end + 1, "+-") ? 2 : 1);
      if (is_one_of(end, "eE") && is_one_of(exponent, decimal_digits)) end = after_digits(exponent);
    }
    std::string text = source_.substr(at_, end - at_);
    std::erase(text, '_');
    add(end == whole ? Type::integer : Type::real, std::move(text));
    at_ = end;
  }

  void read_string() {
    std::string text;
    size_t at = at_ + 1;
    while (at + 1 < source_.size() && source_[at] != source_[at_]) {
      if (source_[at] == '\\') {
        at = read_escape(at + 1, text);
      } else {
        text += source_[at++];
      }
    }
    if (at >= source_.size() || source_[at] != source_[at_]) refuse("this string is never closed.");
    add(Type::string, std::move(text));
    move_to(at + 1);
  }

  /// Appends what the escape after a backslash stands for, and returns where it ends.
  size_t read_escape(size_t at, std::string& text) const {
    const char letter = source_[at];
    if (const size_t simple = std::string_view("\\'\"abfnrtv").find(letter); simple != npos) {
      text += "\\'\"\a\b\f\n\r\t\v"[simple];
      return at + 1;
    }
    if (letter == '\n') return at + 1;
    if (letter == 'N') refuse("the escape \\N is not supported. Write the character itself.");
    if (is_one_of(at, "01234567xuU")) return read_code_point(at, text);
    // jinja2 escapes other scripts before it reads escapes, so a backslash before one leaves that spelling behind.
    const Utf8Character character = first_utf8(rest(at));
    text += character.size > 1 ? escape_code(character.code) : std::string{'\\', letter};
    return at + character.size;
  }

  size_t read_code_point(size_t at, std::string& text) const {
    const size_t form = std::string_view("xuU").find(source_[at]);
    const bool octal = form == npos;
    const size_t width = octal ? 3 : size_t{2} << form;
    const std::string_view digits = rest(octal ? at : at + 1).substr(0, width);
    uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, octal ? 8 : 16).ptr;
    if ((!octal && static_cast<size_t>(end - digits.data()) != width) || code > 0x10FFFF ||
        (code >= 0xD800 && code <= 0xDFFF)) {
      refuse("an escape in this string is cut short or names no character.");
    }
    append_utf8(text, code);
    return end - source_.data();
  }

  std::string source_;
  std::string_view name_;
  size_t at_ = 0;
  int line_ = 1;
  int brackets_ = 0;  // those open in this tag, inside which `}}` closes nothing
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source, std::string_view name) { return Lexer(source, name).run(); }

void fail_at(std::string_view name, int line, std::string_view message, ErrorKind kind) {
  fail(kind, "{}, line {}: {}", name, line, message);
}

}  // namespace treadle::jinja
