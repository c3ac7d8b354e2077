#pragma once

#include <cstddef>

#include "treadle/io/table/grid.h"

namespace treadle::io {

/// Which row names the columns; those above it are titles. It is an error if that row seems to hold data.
size_t find_header(const Grid& grid);

}  // namespace treadle::io
