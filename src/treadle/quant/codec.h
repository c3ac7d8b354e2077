// Scalar conversion between f32 and the bytes of any float or block format. Bytes need no alignment.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "treadle/quant/dtype.h"

namespace treadle::quant {

float from_f16(uint16_t bits);
float from_bf16(uint16_t bits);
/// Both round to nearest, ties to even.
uint16_t to_f16(float value);
uint16_t to_bf16(float value);

/// Fills `values`, which must be whole blocks.
void decode(DType dtype, const std::byte* bytes, std::span<float> values);

bool can_encode(DType dtype);

/// Writes `byte_size(dtype, values.size())` bytes. A block format refuses values that are not finite or that overflow
/// its scale.
void encode(DType dtype, std::span<const float> values, std::byte* bytes);

}  // namespace treadle::quant
