// What the two kernels behind `multiply_few` share. Their products' matrices have been given their blocks.
#pragma once

#include "treadle/backends/cuda/launch.cuh"
#include "treadle/backends/cuda/linalg/product.h"

namespace treadle::cuda {

/// For a kernel that needs so much shared memory.
LaunchShape few_token_shape(const Product& product, size_t shared_bytes, const Properties& properties);

bool suits_one_token(const Product& product, const Properties& properties);
void multiply_one_token(const Product& product, const Stream& stream);

}  // namespace treadle::cuda
