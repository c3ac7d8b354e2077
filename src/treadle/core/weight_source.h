#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// What every `Backend::load_weight` asks of its source.
void require_weight_source(const Tensor& source);

}  // namespace treadle
