#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace treadle {

std::string to_base64(std::string_view bytes);
/// Nothing where the text has a character that is no digit of base64.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace treadle
