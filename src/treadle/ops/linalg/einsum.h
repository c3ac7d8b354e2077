#pragma once

#include <string_view>
#include <vector>

#include "treadle/core/tensor.h"

namespace treadle {

/// A sum of products in NumPy's notation, such as "bij,bjk->bik", "ii" or "...i,...i->...". Operands are multiplied two
/// at a time by `matmul`, always the pair whose product is the smallest.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

}  // namespace treadle
