#pragma once

#include <cstddef>

#include "treadle/io/table/grid.h"

namespace treadle::io {

/// Cuts the grid's text, from byte `start` on, into cells and rows by its delimiter. `threads` of 0 is one for each
/// core.
void split_text(Grid& grid, size_t start, int threads);

/// The first rows alone, as far as they are well formed.
Grid split_sample(std::string_view text, char delimiter);

}  // namespace treadle::io
