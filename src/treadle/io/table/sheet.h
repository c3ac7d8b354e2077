// The parts of a workbook that are XML: its shared strings, its styles and each sheet.
#pragma once

#include <pugixml.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/io/table/grid.h"

namespace treadle::io {

/// Elements and attributes by their name without its prefix, which differs between writers.
std::vector<pugi::xml_node> children(pugi::xml_node parent, std::string_view name);
pugi::xml_node child(pugi::xml_node parent, std::string_view name);
std::string_view attribute(pugi::xml_node element, std::string_view name);

/// What all sheets refer to.
struct SharedParts {
  /// Each is the root of its part, or null.
  SharedParts(pugi::xml_node workbook, pugi::xml_node shared_strings, pugi::xml_node styles);

  std::vector<std::string> strings;
  std::vector<bool> style_is_date;
  bool counts_from_1904 = false;
};

/// Dates become ISO 8601 text. A formula gives the value that was saved with it.
Grid read_sheet(pugi::xml_node worksheet, const SharedParts& shared, std::string source);

}  // namespace treadle::io
