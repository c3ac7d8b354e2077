// The inner loops of the scale search, which are compiled once more for AVX2.
#pragma once

#include "treadle/quant/block_format.h"

namespace treadle::quant {

inline constexpr float largest_f16 = 65504;

/// Fills `count` blocks, but reads 256 values, which the format can hold, and as many positive weights or none.
using SearchKernel = void (*)(const float* values, const float* weights, int count, UnpackedBlock* blocks);

/// Both give null for a format without a search.
SearchKernel portable_search_kernel(DType dtype);
SearchKernel avx2_search_kernel(DType dtype);

}  // namespace treadle::quant
