#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

struct AdamWAttributes {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
};

/// 1 - beta^number, without the cancellation of that formula. `number` is f32, and 1 or more.
Tensor bias_correction(double beta, const Tensor& number);

/// What changes from step to step, as f32 [4]: the learning rate, the gradients' scale, and the two bias corrections.
/// The tensors are f32 scalars.
Tensor adamw_rates(const Tensor& learning_rate, const Tensor& scale, const Tensor& number,
                   const AdamWAttributes& attributes);

/// One step of AdamW, in place on contiguous f32 values and their two moments.
/// Op "adamw_step": inputs (values, first, second, gradient, rates); it writes the first three.
void adamw_step(const Tensor& values, const Tensor& first, const Tensor& second, const Tensor& gradient,
                const Tensor& rates, const AdamWAttributes& attributes);

/// The part of that step that LAMB shares: updates the moments in place, and returns the direction against which the
/// values would move at a learning rate of 1, weight decay included.
Tensor adamw_direction(const Tensor& values, const Tensor& first, const Tensor& second, const Tensor& gradient,
                       const Tensor& rates, const AdamWAttributes& attributes);

}  // namespace treadle
