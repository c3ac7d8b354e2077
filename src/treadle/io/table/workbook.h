#pragma once

#include <string>
#include <string_view>

#include "treadle/io/table.h"

namespace treadle::io {

/// One sheet of an .xlsx file: the one that `options` names, or else the only visible one that can be meant.
Table read_workbook(std::string_view bytes, const std::string& source, const TableOptions& options);

}  // namespace treadle::io
