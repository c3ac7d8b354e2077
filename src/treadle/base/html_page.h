// The frame of a report: one HTML file that loads and runs nothing.
#pragma once

#include <string>
#include <string_view>

namespace treadle {

/// `text` is escaped. `attributes` are not, and begin with a space.
std::string html_element(std::string_view tag, std::string_view text, std::string_view attributes = "");

/// `title` is text, and also the heading. `body` is HTML, and `style` adds to the shared rules.
std::string html_page(std::string_view title, std::string_view body, std::string_view style = "");

}  // namespace treadle
