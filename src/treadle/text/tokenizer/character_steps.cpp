#include "treadle/text/tokenizer/character_steps.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "treadle/base/utf8.h"
#include "treadle/text/tokenizer/characters.h"

namespace treadle::tokenization {
namespace {

/// `change(code, text)` appends what a character becomes.
template <class Change>
Normalizer::Step each_character(Change change) {
  return [change](const MarkedText& source) {
    MarkedText result;
    std::string changed;
    for (size_t at = 0; at < source.size();) {
      const Utf8Character character = first_utf8(source.text().substr(at));
      changed.clear();
      change(character.code, changed);
      result.append(changed, source.any_literal(at, at + character.size));
      at += character.size;
    }
    return result;
  };
}

}  // namespace

Normalizer::Step clean_step() {
  return each_character([](char32_t code, std::string& text) {
    const bool is_control = category_of(code) >= UTF8PROC_CATEGORY_CC && code != '\t' && code != '\n' && code != '\r';
    if (!is_control && code != 0xFFFD) append_utf8(text, is_white_space(code) ? ' ' : code);
  });
}

Normalizer::Step isolate_chinese_step() {
  return each_character([](char32_t code, std::string& text) {
    constexpr std::array<std::pair<char32_t, char32_t>, 7> blocks = {{{0x3400, 0x4DBF},
                                                                      {0x4E00, 0x9FFF},
                                                                      {0xF900, 0xFAFF},
                                                                      {0x20000, 0x2A6DF},
                                                                      {0x2A700, 0x2B81F},
                                                                      {0x2B920, 0x2CEAF},
                                                                      {0x2F800, 0x2FA1F}}};
    const bool is_chinese =
        std::ranges::any_of(blocks, [&](const auto& block) { return code >= block.first && code <= block.second; });
    if (is_chinese) text += ' ';
    append_utf8(text, code);
    if (is_chinese) text += ' ';
  });
}

Normalizer::Step lowercase_step() {
  return each_character([](char32_t code, std::string& text) {
    append_utf8(text, utf8proc_tolower(static_cast<utf8proc_int32_t>(code)));
    if (code == U'\u0130') text += "\u0307";  // the one capital whose small form is two characters
  });
}

Normalizer::Step drop_marks_step(bool spacing_too) {
  return each_character(
      [last = spacing_too ? UTF8PROC_CATEGORY_ME : UTF8PROC_CATEGORY_MN](char32_t code, std::string& text) {
        if (category_of(code) < UTF8PROC_CATEGORY_MN || category_of(code) > last) append_utf8(text, code);
      });
}

Normalizer::Step strip_step(bool left, bool right) {
  return [=](const MarkedText& source) {
    size_t begin = source.size();  // of what is not white space
    size_t end = 0;
    for (size_t at = 0; at < source.size();) {
      const Utf8Character character = first_utf8(source.text().substr(at));
      if (!is_white_space(character.code)) {
        begin = std::min(begin, at);
        end = at + character.size;
      }
      at += character.size;
    }
    if (!left) begin = 0;
    MarkedText result;
    result.append(source, begin, right ? std::max(begin, end) : source.size());
    return result;
  };
}

}  // namespace treadle::tokenization
