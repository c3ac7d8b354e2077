#pragma once

#include "treadle/io/tensor_file.h"

namespace treadle {

/// One of a LoRA's two matrices, as f32. One that is empty or not finite is an error.
Tensor read_lora_matrix(const TensorEntry& entry);

}  // namespace treadle
