#pragma once

#include <string_view>

#include "treadle/models/checkpoint.h"
#include "treadle/quant/mix.h"

namespace treadle {

/// What a mix asks about the matrix that has this name in `checkpoint.tensors`. One outside the layers counts as a
/// head.
quant::MatrixPlace place_of(const Checkpoint& checkpoint, std::string_view name, int64_t width);

}  // namespace treadle
