// Block formats as files store them, on the device.
#pragma once

#include "treadle/backends/cuda/stream.h"
#include "treadle/quant/dtype.h"

namespace treadle::cuda {

/// `count` values, as quant::decode gives them.
void decode_blocks(DType dtype, const std::byte* blocks, int64_t count, float* values, const Stream& stream);

/// To Q8_0 or Q4_0, as quant::encode does. A block whose scale is no finite f16 is reported by its index.
void encode_blocks(DType dtype, const float* values, int64_t count, std::byte* blocks, const Fault& too_large,
                   const Stream& stream);

}  // namespace treadle::cuda
