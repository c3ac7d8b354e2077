// How ops serve every dtype with kernels for f32, f64, i32 and i64 alone.
#pragma once

#include <string_view>
#include <utility>

#include "treadle/ops/elementwise/operand.h"
#include "treadle/quant/dtype_kinds.h"

namespace treadle {

/// Like `cast`, but x keeps its strides where it has that dtype already. An undefined tensor or a block format is left
/// for the op to refuse.
Tensor converted(const Tensor& x, DType dtype);

/// x in `computed_in(x.dtype())`.
inline Tensor widened(const Tensor& x) { return converted(x, computed_in(x.dtype())); }

/// Like `converted`, but an integer that does not fit a narrower one wraps around.
Tensor narrowed(const Tensor& x, DType dtype);

/// The dtype of the first operand that is a tensor; f32 for two numbers.
DType tensor_dtype(const Operand& a, const Operand& b);

/// Both operands as tensors of one dtype, which is at least `least`. A number goes to the backend of the other
/// operand, or else of `neighbour`.
std::pair<Tensor, Tensor> promoted(std::string_view op, const Operand& a, const Operand& b, DType least,
                                   const Tensor& neighbour = {});

}  // namespace treadle
