// The gradients of `grouped_linear`, from that of its result (f32 [rows, out]). Nothing is rounded.
#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// f32 [rows, in]: each row of the gradient times its layer of the weight, which may be in any format and repacked.
/// Op "grouped_input_gradient": inputs (gradient, choices, weight), attributes int64_t, the count.
Tensor grouped_input_gradient(const Tensor& gradient, const Tensor& choices, const Tensor& weight, int64_t count);

/// f32 [count * out, in]: for each layer, the sum of outer(gradient, x) over the rows that chose it.
/// Op "grouped_weight_gradient": inputs (gradient, choices, x), attributes int64_t, the count.
Tensor grouped_weight_gradient(const Tensor& gradient, const Tensor& choices, const Tensor& x, int64_t count);

/// For composites: i32 [rows, out], the rows of the stack that each choice names.
Tensor rows_of_choices(const Tensor& choices, int64_t out);

}  // namespace treadle
