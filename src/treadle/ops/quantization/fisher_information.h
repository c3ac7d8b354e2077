#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// The diagonal Fisher information of a weight [out, in], summed along each of its two dimensions. Their product over
/// their total stands for the whole, which would be as large as the weight.
struct FisherInformation {
  Tensor rows;     // f32 [out]
  Tensor columns;  // f32 [in]
};

/// For a linear layer with the input x (f32 [tokens, in]), whose result has the gradient f32 [tokens, out]. The
/// information of weight (i, j) is the sum over tokens of (gradient[i] * x[j])².
/// Op "fisher_information": inputs (x, gradient); outputs (rows, columns).
FisherInformation fisher_information(const Tensor& x, const Tensor& gradient);

}  // namespace treadle
