// The formats that only .apr has.
#pragma once

#include <optional>
#include <string_view>

#include "treadle/io/tensor_file.h"

namespace treadle::io::apr {

/// The name of the format that a code means, if it is one of these and the tensor has its length.
std::optional<std::string_view> own_format(uint8_t code, const TensorEntry& entry, int64_t values);

/// Without loss: APR-Q4 as q4_0 where a matrix's rows are whole blocks, and anything else as f32.
Tensor decode(const TensorEntry& entry, const std::byte* bytes);

/// The same values as APR-Q4, from contiguous q4_0 on the host. Only the order of a block's codes differs.
void encode_q4(const Tensor& blocks, std::byte* target);

}  // namespace treadle::io::apr
