#pragma once

#include <string>

#include "treadle/io/table.h"

namespace treadle::io {

/// The cells of a CSV or TSV file.
Grid read_csv(std::string bytes, std::string source, const TableOptions& options);

}  // namespace treadle::io
