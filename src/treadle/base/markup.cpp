#include "treadle/base/markup.h"

#include "treadle/base/utf8.h"

namespace treadle {

std::string escape_markup(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const Utf8Character character = first_utf8(text);
    switch (character.code) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '"': result += "&quot;"; break;
      case '\'': result += "&#39;"; break;
      default: append_utf8(result, character.code < 0x20 ? U'\uFFFD' : character.code);
    }
    text.remove_prefix(character.size);
  }
  return result;
}

}  // namespace treadle
