#pragma once

#include "treadle/core/op.h"

namespace treadle {

/// Several linear layers of one shape, one above the other.
struct StackedLinear {
  Tensor weight;  // [count * out, in], in any float or block format
  Tensor bias;    // optional, f32 [count * out]
};

/// Passes each row of x (f32 [rows, in]) through the one of `count` layers that `choices` (i32 [rows]) names, and
/// reads no other. The result is f32 [rows, out]. A choice that is no layer is an error.
/// Op "grouped_linear": inputs (x, choices, weight, optional bias), attributes int64_t, the count.
Tensor grouped_linear(const Tensor& x, const Tensor& choices, const StackedLinear& layers, int64_t count);

/// For an op's `infer`: checks the weight at `index` and the bias after it, and returns `out`.
int64_t infer_stacked_linear(const Node& node, size_t index, int64_t count, int64_t in);

/// For an op's `cost`: the share of `count` layers that are read, on average, where each token takes `chosen` at
/// random.
double chosen_share(int64_t tokens, int64_t chosen, int64_t count);

}  // namespace treadle
