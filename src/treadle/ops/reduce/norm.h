#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

struct NormAttributes {
  float epsilon = 1e-5f;
  bool centered = false;  // subtracts the mean first
};

/// Op "norm": inputs (x [..., width], weight [width], optional bias [width]), all f32.
Tensor normalize(const Tensor& x, const Tensor& weight, const Tensor& bias, const NormAttributes& attributes);
Tensor rms_norm(const Tensor& x, const Tensor& weight, float epsilon);
Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, float epsilon);

}  // namespace treadle
