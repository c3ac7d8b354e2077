// The two ways in which vocabularies spell raw bytes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "treadle/base/utf8.h"

namespace treadle::tokenization {

/// Byte-level BPE: a visible Latin-1 byte stands for itself, and the others take the codes from U+0100 in order.
struct ByteAlphabet {
  std::array<char16_t, 256> codes{};
  std::array<int16_t, 256 + 68> bytes{};  // by code; -1 where it stands for none

  constexpr ByteAlphabet() {
    bytes.fill(-1);
    char16_t next = 256;
    for (int16_t byte = 0; byte < 256; ++byte) {
      const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      codes[byte] = visible ? static_cast<char16_t>(byte) : next++;
      bytes[codes[byte]] = byte;
    }
  }
};

inline constexpr ByteAlphabet byte_alphabet;

inline std::string to_byte_alphabet(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) append_utf8(spelling, byte_alphabet.codes[static_cast<unsigned char>(byte)]);
  return spelling;
}

/// Nothing if the spelling has a character from outside the alphabet.
inline std::optional<std::string> from_byte_alphabet(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const Utf8Character character = first_utf8(spelling);
    if (character.code >= byte_alphabet.bytes.size() || byte_alphabet.bytes[character.code] < 0) return std::nullopt;
    bytes += static_cast<char>(byte_alphabet.bytes[character.code]);
    spelling.remove_prefix(character.size);
  }
  return bytes;
}

inline constexpr std::string_view hexadecimal_digits = "0123456789ABCDEF";

/// SentencePiece's byte fallback: 10 is "<0x0A>".
inline std::string to_byte_token(size_t byte) {
  return {'<', '0', 'x', hexadecimal_digits[byte / 16], hexadecimal_digits[byte % 16], '>'};
}

inline std::optional<char> from_byte_token(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) return std::nullopt;
  const size_t high = hexadecimal_digits.find(spelling[3]);
  const size_t low = hexadecimal_digits.find(spelling[4]);
  if (high == std::string_view::npos || low == std::string_view::npos) return std::nullopt;
  return static_cast<char>(high * 16 + low);
}

}  // namespace treadle::tokenization
