#include "treadle/optim/regularizer.h"

#include "treadle/base/format.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/gradient.h"
#include "treadle/ops/reduce/sum_of_squares.h"
#include "treadle/optim/checks.h"

namespace treadle::optim {

Tensor Regularizer::operator()(std::span<const Tensor> weights) const {
  if (weights.empty()) fail(ErrorKind::invalid_argument, "Regularizer: there are no weights.");
  Tensor total = penalty(weights[0]);
  for (const Tensor& more : weights.subspan(1)) total = total + penalty(more);
  return total;
}

ElasticPenalty::ElasticPenalty(double l1, double l2) : l1_(l1), l2_(l2) {
  require_not_negative("Regularizer", "l1", l1);
  require_not_negative("Regularizer", "l2", l2);
}

Tensor ElasticPenalty::penalty(const Tensor& weights) const {
  const Tensor squares = l2_ / 2 * sum_of_squares(weights);
  return l1_ == 0 ? squares : squares + l1_ * sum_to(maximum(weights, -weights), {});
}

}  // namespace treadle::optim
