#pragma once

#include "treadle/core/op.h"

namespace treadle {

/// x (f32 [tokens, in]) times the transpose of weight ([out, in], in any float or block format), plus bias (f32 [out]).
/// With a block format, a kernel may round x to 8 bits for each block of the weight's length.
/// Op "linear": inputs (x, weight, optional bias).
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// For an op that holds linear layers: checks input 0 as x, and the weight at `index` with the bias after it.
TensorSpec infer_linear(const Node& node, size_t index);

}  // namespace treadle
