#pragma once

#include "treadle/quant/block_format.h"

namespace treadle::quant {

/// The inverse of `format.unpack`, for the formats that have a scale search.
void pack(const BlockFormat& format, const UnpackedBlock& block, std::byte* bytes);

}  // namespace treadle::quant
