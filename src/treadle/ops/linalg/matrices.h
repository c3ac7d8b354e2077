// What the decompositions share. Their kernels take contiguous f64 [..., rows, columns], and refuse values that are
// not finite.
#pragma once

#include <initializer_list>

#include "treadle/core/op.h"

namespace treadle {

/// Input 0 of a node, checked.
Tensor matrix_input(const Node& node);
Tensor square_input(const Node& node);

/// The leading dimensions of a batch of matrices, and then `last`.
TensorSpec batch_of(const Tensor& matrices, std::initializer_list<int64_t> last, DType dtype = DType::f64);

/// x as the kernels take it. Errors begin with `name`.
Tensor in_doubles(std::string_view name, const Tensor& x);

/// Runs an op in f64. Its f64 outputs are rounded to the dtype that the inputs promote to, if that is a float.
std::vector<Tensor> decompose(const Op& op, std::vector<Tensor> inputs, std::any attributes = {});

/// The gradient for the lower triangle that a symmetric matrix was read from, given that for the whole.
Tensor onto_lower_triangle(const Tensor& gradient);

/// a / b, but 0 where a is: vectors that nothing used have no gradient, even where their values coincide.
Tensor divide_unless_zero(const Tensor& a, const Tensor& b);

}  // namespace treadle
