#include "treadle/text/reply/call_reader.h"

namespace treadle::replies {

Status NameReader::push(char byte) {
  constexpr size_t longest = 256;
  if (is_space(byte)) return text_.empty() ? Status::more : Status::ended_before;
  if (text_.size() == longest || (text_.size() < before_.size() && byte != before_[text_.size()]))
    return Status::ended_before;
  text_ += byte;
  return text_.size() > before_.size() + after_.size() && text_.ends_with(after_) ? Status::ended : Status::more;
}

std::optional<Json> parsed_json(std::string_view text) {
  try {
    return Json::parse(text, "A tool call");
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<Json> parsed_value(std::string_view text) {
  text = trimmed(text);
  if (text == "True" || text == "False") return Json(text == "True");
  return text == "None" ? Json() : parsed_json(text);
}

std::string json_escaped(std::string_view bytes) {
  std::string escaped;
  for (const char byte : bytes) {
    if (byte == '"' || byte == '\\' || static_cast<uint8_t>(byte) < 0x20) {
      const std::string quoted = Json(std::string(1, byte)).dump();
      escaped.append(quoted, 1, quoted.size() - 2);
    } else {
      escaped += byte;
    }
  }
  return escaped;
}

}  // namespace treadle::replies
