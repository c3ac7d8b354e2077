#include "treadle/optim/muon.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/reduce/sum_of_squares.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/training/adamw_step.h"
#include "treadle/ops/training/overwrite.h"
#include "treadle/optim/checks.h"

namespace treadle::optim {
namespace {

/// Drives the singular values toward 1 by a quintic that rises fast from 0, and leaves them between about 0.7 and 1.2.
Tensor orthogonalize(const Tensor& matrix, int iterations) {
  if (matrix.size(0) > matrix.size(1)) {  // keeps the square products small
    return contiguous(orthogonalize(contiguous(matrix.transpose(0, 1)), iterations).transpose(0, 1));
  }
  Tensor x = matrix / maximum(sqrt(sum_of_squares(matrix)), 1e-7);
  for (int i = 0; i < iterations; ++i) {
    const Tensor gram = matmul(x, x.transpose(0, 1));
    x = 3.4445 * x + matmul(2.0315 * matmul(gram, gram) - 4.775 * gram, x);
  }
  return x;
}

double factor_for(const Tensor& matrix, MuonScale scale) {
  const auto rows = static_cast<double>(matrix.size(0));
  const auto columns = static_cast<double>(matrix.size(1));
  if (scale == MuonScale::original) return std::sqrt(std::max(1.0, rows / columns));
  return 0.2 * std::sqrt(std::max(rows, columns));
}

}  // namespace

Muon::Muon(std::vector<Parameter> parameters, MuonOptions options)
    : Optimizer(std::move(parameters), options.learning_rate), options_(std::move(options)) {
  require_adam_options("Muon", options_);
  require_fraction("Muon", "momentum", options_.momentum);
  require_positive("Muon", "iterations", options_.iterations);
  for (size_t i = 0; i < this->parameters().size(); ++i) {
    const Parameter& parameter = this->parameters()[i];
    const bool is_matrix = parameter.value.rank() >= 2 && parameter.value.count() > 0;
    const bool adamw = !is_matrix || (options_.uses_adamw && options_.uses_adamw(parameter));
    first_moments_.push_back(add_state(i, adamw ? "first_moment" : "velocity"));
    second_moments_.push_back(adamw ? add_state(i, "second_moment") : Tensor());
  }
}

void Muon::update(std::span<const Tensor> gradients, const Step& step) {
  const Tensor rates = adamw_rates(step.learning_rate, step.scale, step.number, {options_.beta1, options_.beta2});
  const double momentum = options_.momentum;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    const Tensor& value = parameters()[i].value;
    const double decay = decay_of(i, options_.weight_decay);
    if (second_moments_[i].defined()) {
      adamw_step(value, first_moments_[i], second_moments_[i], gradients[i], rates,
                 {options_.beta1, options_.beta2, options_.epsilon, decay});
      continue;
    }
    const Tensor& velocity = first_moments_[i];
    const Tensor fresh = gradients[i] * (step.scale * (1 - momentum));
    overwrite(velocity, momentum * velocity + fresh);
    const Tensor matrix = (options_.nesterov ? momentum * velocity + fresh : velocity).reshape({value.size(0), -1});
    const Tensor direction = orthogonalize(matrix, options_.iterations).reshape(value.shape());
    overwrite(value, value * (1 - step.learning_rate * decay) -
                         direction * (step.learning_rate * factor_for(matrix, options_.scale)));
  }
}

}  // namespace treadle::optim
