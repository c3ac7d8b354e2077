#pragma once

#include <string>
#include <string_view>

namespace treadle {

/// Text that is safe between tags or in a quoted attribute, in HTML and SVG. Control characters and bytes that are
/// not UTF-8 become U+FFFD.
std::string escape_markup(std::string_view text);

}  // namespace treadle
