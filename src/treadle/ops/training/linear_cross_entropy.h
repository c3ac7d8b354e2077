// A language model's output layer and its loss in one op, so that the logits of all tokens never exist together.
#pragma once

#include "treadle/core/op.h"

namespace treadle {

/// A target that adds nothing to the loss. No other may be negative.
inline constexpr int32_t ignored_target = -100;

struct LogitScales {
  float scale = 1;
  float cap = 0;  // a scaled logit x becomes cap * tanh(x / cap); 0 is none
};

struct LinearCrossEntropyAttributes {
  LogitScales logits;
  bool input_gradient = false;
  bool weight_gradient = false;
  int64_t chunk_rows = 0;  // whose logits exist together; 0 lets the op choose

  int64_t rows_in_chunk(int64_t rows, int64_t classes) const;
};

/// The cross-entropy of the logits linear(x, weight) against `targets` (i32 [rows]), summed over the rows: f32 [].
Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& targets,
                            const LogitScales& logits = {});

/// The sum's gradients are taken while a chunk's logits are at hand, which saves computing those twice.
/// Op "linear_cross_entropy": inputs (x, weight, targets). Its outputs are the sum and its gradients in x and in the
/// weight, each of which has no rows unless the attributes ask for it.
std::vector<Tensor> linear_cross_entropy_parts(const Tensor& x, const Tensor& weight, const Tensor& targets,
                                               const LinearCrossEntropyAttributes& attributes);

}  // namespace treadle
