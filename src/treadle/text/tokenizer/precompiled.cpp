// SentencePiece's normalization table: the size of a double-array trie, its 32-bit units, and then the replacements,
// each ending in a zero byte.
#include <utf8proc.h>

#include <cstring>
#include <memory>
#include <optional>

#include "treadle/base/base64.h"
#include "treadle/base/format.h"
#include "treadle/base/utf8.h"
#include "treadle/text/tokenizer/character_steps.h"

namespace treadle::tokenization {
namespace {

[[noreturn]] void damaged() { fail(ErrorKind::invalid_data, "The normalizer's precompiled_charsmap is damaged."); }

class Table {
 public:
  explicit Table(std::string_view bytes) {
    uint32_t size = 0;
    if (bytes.size() >= sizeof size) std::memcpy(&size, bytes.data(), sizeof size);
    if (size == 0 || size % sizeof size != 0 || size > bytes.size() - sizeof size) damaged();
    units_.resize(size / sizeof size);
    std::memcpy(units_.data(), bytes.data() + sizeof size, size);
    replacements_ = bytes.substr(sizeof size + size);
    require_utf8(replacements_, "The normalizer's precompiled_charsmap");
  }

  /// The replacement of the shortest key that begins the text.
  std::optional<std::string_view> find(std::string_view text) const {
    constexpr uint32_t is_value = 1U << 31;
    constexpr uint32_t ends_key = 1U << 8;
    size_t at = offset(units_[0]);
    for (const char character : text) {
      const auto byte = static_cast<uint8_t>(character);
      at ^= byte;
      if (byte == 0 || at >= units_.size() || (units_[at] & (is_value | 0xFF)) != byte) break;
      const uint32_t unit = units_[at];
      at ^= offset(unit);
      if ((unit & ends_key) == 0) continue;
      const size_t start = at < units_.size() ? units_[at] & ~is_value : SIZE_MAX;
      if (start >= replacements_.size() || (replacements_[start] & 0xC0) == 0x80) damaged();
      return replacements_.c_str() + start;
    }
    return std::nullopt;
  }

 private:
  static size_t offset(uint32_t unit) { return size_t{unit >> 10} << ((unit & 1U << 9) != 0 ? 8 : 0); }

  std::vector<uint32_t> units_;
  std::string replacements_;
};

size_t first_grapheme_size(std::string_view text) {
  Utf8Character character = first_utf8(text);
  size_t size = character.size;
  for (utf8proc_int32_t state = 0; size < text.size(); size += character.size) {
    const auto previous = static_cast<utf8proc_int32_t>(character.code);
    character = first_utf8(text.substr(size));
    if (utf8proc_grapheme_break_stateful(previous, static_cast<utf8proc_int32_t>(character.code), &state)) break;
  }
  return size;
}

/// As `tokenizers` does it: a short grapheme is replaced whole, and any other a character at a time.
MarkedText normalize(const Table& table, const MarkedText& source) {
  constexpr size_t longest_whole = 5;
  MarkedText result;
  const auto replace = [&](size_t at, size_t size) {
    const std::optional<std::string_view> found = table.find(source.text().substr(at, size));
    if (found) result.append(*found, source.any_literal(at, at + size));
    return found.has_value();
  };
  for (size_t begin = 0, end = 0; begin < source.size(); begin = end) {
    end = begin + first_grapheme_size(source.text().substr(begin));
    if (end - begin <= longest_whole && replace(begin, end - begin)) continue;
    for (size_t at = begin, size = 0; at < end; at += size) {
      size = first_utf8(source.text().substr(at)).size;
      if (!replace(at, size)) result.append(source, at, at + size);
    }
  }
  return result;
}

}  // namespace

Normalizer::Step precompiled_step(const Json& table) {
  std::string bytes;
  if (table.is_array()) {
    for (const Json& byte : table.array()) bytes += static_cast<char>(byte.integer("A byte of precompiled_charsmap"));
  } else {
    bytes = from_base64(table.string("precompiled_charsmap")).value_or("");  // which is a damaged table
  }
  return [shared = std::make_shared<const Table>(bytes)](const MarkedText& text) { return normalize(*shared, text); };
}

}  // namespace treadle::tokenization
