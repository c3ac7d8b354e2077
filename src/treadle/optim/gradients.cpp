#include "treadle/optim/gradients.h"

#include "treadle/base/format.h"
#include "treadle/core/autograd.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/reduce/sum_of_squares.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/training/accumulate.h"
#include "treadle/optim/checks.h"

namespace treadle::optim {

Tensor gradient_norm(std::span<const Tensor> gradients) {
  std::vector<Tensor> squares;
  for (const Tensor& gradient : gradients) {
    if (gradient.defined()) squares.push_back(sum_of_squares(gradient).reshape({1}));
  }
  if (squares.empty()) fail(ErrorKind::invalid_argument, "gradient_norm: there are no gradients.");
  return sqrt(sum(concatenate(squares, 0))).reshape({});
}

Tensor clipping_scale(const Tensor& norm, double max_norm) {
  require_positive("clipping_scale", "max_norm", max_norm);
  return minimum(max_norm / (norm + 1e-6), 1);
}

std::vector<Tensor> clip_by_norm(std::span<const Tensor> gradients, double max_norm) {
  const Tensor scale = clipping_scale(gradient_norm(gradients), max_norm);
  std::vector<Tensor> clipped;
  for (const Tensor& gradient : gradients) clipped.push_back(gradient.defined() ? gradient * scale : gradient);
  return clipped;
}

std::vector<Tensor> clip_by_value(std::span<const Tensor> gradients, double limit) {
  require_positive("clip_by_value", "the limit", limit);
  std::vector<Tensor> clipped;
  for (const Tensor& gradient : gradients) {
    clipped.push_back(gradient.defined() ? minimum(maximum(gradient, -limit), limit) : gradient);
  }
  return clipped;
}

Accumulator::Accumulator(std::span<const Tensor> parameters) {
  for (const Tensor& parameter : parameters) sums_.push_back(Tensor::zeros({parameter.shape()}, parameter.backend()));
}

void Accumulator::add(std::span<const Tensor> gradients) {
  if (gradients.size() != sums_.size()) {
    fail(ErrorKind::invalid_argument, "Accumulator: there are {} gradients for {} parameters.", gradients.size(),
         sums_.size());
  }
  const NoGradient untaped;
  for (size_t i = 0; i < sums_.size(); ++i) {
    if (gradients[i].defined()) accumulate(sums_[i], gradients[i]);
  }
}

void Accumulator::clear() {
  for (const Tensor& total : sums_) clear_sum(total);
}

}  // namespace treadle::optim
