#include "treadle/text/jinja/unicode.h"

#include <utf8proc.h>

#include <array>
#include <string>

#include "treadle/base/format.h"
#include "treadle/base/utf8.h"

namespace treadle::jinja {
namespace {

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return category >= first && category <= last;
}

bool in_category(char32_t code, utf8proc_category_t category) { return in_categories(code, category, category); }

bool is_lower(int32_t code) { return in_category(code, UTF8PROC_CATEGORY_LL) || utf8proc_islower(code) != 0; }
bool is_upper(int32_t code) { return in_category(code, UTF8PROC_CATEGORY_LU) || utf8proc_isupper(code) != 0; }
bool is_cased(char32_t code) {
  return is_lower(static_cast<int32_t>(code)) || is_upper(static_cast<int32_t>(code)) ||
         in_category(code, UTF8PROC_CATEGORY_LT);
}

bool is_case_ignorable(char32_t code) {
  return std::u32string_view(U"'.:·‘’").find(code) != Text::npos || in_category(code, UTF8PROC_CATEGORY_MN) ||
         in_category(code, UTF8PROC_CATEGORY_ME) || in_category(code, UTF8PROC_CATEGORY_CF) ||
         in_category(code, UTF8PROC_CATEGORY_LM) || in_category(code, UTF8PROC_CATEGORY_SK);
}

bool ends_word(const Text& text, size_t at) {
  size_t after = text.next(at);
  while (after < text.size() && is_case_ignorable(text.code(after))) after = text.next(after);
  if (after < text.size() && is_cased(text.code(after))) return false;
  while (at > 0) {
    at = text.previous(at);
    if (!is_case_ignorable(text.code(at))) return is_cased(text.code(at));
  }
  return false;
}

std::string lowered(const Text& text, size_t at, char32_t code) {
  if (code == U'İ') return "i\u0307";
  if (code == U'Σ' && ends_word(text, at)) return "ς";
  std::string result;
  append_utf8(result, utf8proc_tolower(static_cast<int32_t>(code)));
  return result;
}

// The letters that become several in upper case, such as ß and ﬁ, are those whose case folding has several.
std::string raised(int32_t code, bool title) {
  std::array<int32_t, 4> folded{};
  int boundary = 0;
  const auto count = utf8proc_decompose_char(code, folded.data(), folded.size(), UTF8PROC_CASEFOLD, &boundary);
  const bool has_one_title = in_category(utf8proc_totitle(code), UTF8PROC_CATEGORY_LT);
  std::string result;
  if (count < 2 || in_category(code, UTF8PROC_CATEGORY_LU) || (title && has_one_title)) {
    append_utf8(result, title ? utf8proc_totitle(code) : utf8proc_toupper(code));
    return result;
  }
  bool raising = true;
  for (int i = 0; i < count; ++i) {
    const int32_t kept = folded[i] == U'ι' ? 0x345 : folded[i];  // a subscript iota stays one
    append_utf8(result, raising ? utf8proc_toupper(folded[i]) : kept);
    if (title && in_category(folded[i], UTF8PROC_CATEGORY_LL)) raising = false;
  }
  return result;
}

}  // namespace

bool is_space(char32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  return code == 0x85 || in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

bool is_printable(char32_t code) {
  return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool is_letter(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO); }

bool is_decimal(char32_t code) { return in_category(code, UTF8PROC_CATEGORY_ND); }

bool is_digit(char32_t code) {
  if (in_category(code, UTF8PROC_CATEGORY_NO)) {
    fail(ErrorKind::unsupported, "isdigit is not supported for U+{:04X}.", static_cast<uint32_t>(code));
  }
  return is_decimal(code);
}

bool is_alphanumeric(char32_t code) {
  return is_letter(code) || in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

Text change_case(const Text& text, Case target) {
  Text result;
  bool starts = target != Case::lower;
  for (size_t at = 0; at < text.size(); at = text.next(at)) {
    const char32_t code = text.code(at);
    result.append(starts ? raised(static_cast<int32_t>(code), target != Case::upper) : lowered(text, at, code),
                  text.literal(at));
    starts = target == Case::upper || (target == Case::title && !is_cased(code));
  }
  return result;
}

bool has_case(const Text& text, Case wanted) {
  bool found = false;
  for (size_t at = 0; at < text.size(); at = text.next(at)) {
    const auto code = static_cast<int32_t>(text.code(at));
    if (!is_cased(code)) continue;
    if (!(wanted == Case::lower ? is_lower(code) : is_upper(code))) return false;
    found = true;
  }
  return found;
}

}  // namespace treadle::jinja
