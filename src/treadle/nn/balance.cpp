#include "treadle/nn/balance.h"

#include <algorithm>
#include <utility>

#include "treadle/ops/elementwise/activation.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/reduce/softmax.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

thread_local BalanceLosses* innermost = nullptr;

}  // namespace

Tensor balance_loss(const Tensor& logits, const Tensor& chosen, Scoring scoring) {
  const int64_t experts = logits.size(1);
  Tensor scores = scoring == Scoring::softmax ? softmax(logits) : activate(logits, Activation::sigmoid);
  if (scoring != Scoring::softmax) scores = scores / sum(scores);
  const Tensor choices = contiguous(chosen).reshape({chosen.count(), 1});
  const Tensor counts = sum(cast(equal(choices, arange(experts, logits.backend())), DType::f32), 0);
  const auto terms = static_cast<double>(std::max<int64_t>(logits.size(0) * chosen.count(), 1));
  return (sum(counts * sum(scores, 0)) * (static_cast<double>(experts) / terms)).reshape({});
}

BalanceLosses::BalanceLosses() : outer_(std::exchange(innermost, this)) {}

BalanceLosses::~BalanceLosses() { innermost = outer_; }

BalanceLosses* BalanceLosses::current() { return innermost; }

}  // namespace treadle
