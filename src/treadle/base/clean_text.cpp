#include "treadle/base/file.h"
#include "treadle/base/format.h"
#include "treadle/base/utf8.h"

namespace treadle {
namespace {

std::string from_utf16(std::string_view bytes, bool big_endian, std::string_view source) {
  if (bytes.size() % 2 != 0) fail(ErrorKind::invalid_data, "{} is UTF-16 but ends in half a character.", source);
  const auto unit = [&](size_t at) -> char32_t {
    if (at >= bytes.size()) return 0;
    const auto first = static_cast<unsigned char>(bytes[at]);
    const auto second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (size_t at = 2; at < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if ((code & 0xF800) == 0xD800) {
      if (code >= 0xDC00 || (unit(at + 2) & 0xFC00) != 0xDC00) {
        fail(ErrorKind::invalid_data, "{} is UTF-16 but has a broken character at byte {}.", source, at);
      }
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(at) & 0x3FF));
    }
    append_utf8(text, code);
  }
  return text;
}

std::string without_carriage_returns(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (size_t at = text.find("\r\n"); at != std::string_view::npos; at = text.find("\r\n")) {
    result += text.substr(0, at);
    text.remove_prefix(at + 1);
  }
  return result += text;
}

}  // namespace

std::string clean_text(std::string_view bytes, std::string_view source) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    return without_carriage_returns(from_utf16(bytes, bytes[0] == '\xFE', source));
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  return without_carriage_returns(bytes);
}

}  // namespace treadle
