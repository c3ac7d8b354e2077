#include "treadle/base/utf8.h"

#include <algorithm>

#include "treadle/base/format.h"

namespace treadle {

Utf8Character first_utf8(std::string_view text) {
  using enum Utf8Character::Status;
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {valid, lead, 1};
  if (lead < 0xC2 || lead > 0xF4) return {invalid, 0xFFFD, 1};
  const size_t size = 2 + size_t{lead >= 0xE0} + size_t{lead >= 0xF0};
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  unsigned low = 0x80;
  unsigned high = 0xBF;
  if (lead == 0xE0) low = 0xA0;
  if (lead == 0xF0) low = 0x90;
  if (lead == 0xED) high = 0x9F;
  if (lead == 0xF4) high = 0x8F;
  char32_t code = lead & (0x7F >> size);
  for (size_t i = 1; i < size; ++i, low = 0x80, high = 0xBF) {
    if (i == text.size()) return {incomplete, 0xFFFD, i};
    const auto next = static_cast<unsigned char>(text[i]);
    if (next < low || next > high) return {invalid, 0xFFFD, i};
    code = code << 6 | (next & 0x3F);
  }
  return {valid, code, size};
}

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int following = 1 + int{code >= 0x800} + int{code >= 0x10000};
  text += static_cast<char>(0xFF80 >> following | code >> (6 * following));
  for (int i = following - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

void require_utf8(std::string_view text, std::string_view source) {
  for (size_t at = 0; at < text.size();) {
    const Utf8Character character = first_utf8(text.substr(at));
    if (character.status != Utf8Character::Status::valid) {
      fail(ErrorKind::invalid_data, "{} is not UTF-8: line {} has the byte 0x{:02X} (offset {}). Save it as UTF-8.",
           source, 1 + std::ranges::count(text.substr(0, at), '\n'), static_cast<unsigned char>(text[at]), at);
    }
    at += character.size;
  }
}

}  // namespace treadle
