// Clipping and accumulation. All of it can be captured, and passes over undefined gradients.
#pragma once

#include <span>
#include <vector>

#include "treadle/core/tensor.h"

namespace treadle::optim {

/// The Euclidean norm of all the gradients together, as an f32 scalar.
Tensor gradient_norm(std::span<const Tensor> gradients);

/// What brings gradients of `norm` within `max_norm`: min(1, max_norm / (norm + 1e-6)), for `Optimizer::step`.
Tensor clipping_scale(const Tensor& norm, double max_norm);

std::vector<Tensor> clip_by_norm(std::span<const Tensor> gradients, double max_norm);
/// Each value held between -limit and limit.
std::vector<Tensor> clip_by_value(std::span<const Tensor> gradients, double limit);

/// Sums the gradients of several small batches. They equal one large batch's where each small loss is a total, and the
/// step's scale is 1 over the number of terms in all of them.
class Accumulator {
 public:
  explicit Accumulator(std::span<const Tensor> parameters);

  void add(std::span<const Tensor> gradients);
  void clear();
  const std::vector<Tensor>& sums() const { return sums_; }

 private:
  std::vector<Tensor> sums_;
};

}  // namespace treadle::optim
