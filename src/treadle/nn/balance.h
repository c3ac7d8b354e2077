// The loss that keeps a router from sending every token to the same few experts.
#pragma once

#include <vector>

#include "treadle/ops/architecture/route.h"

namespace treadle {

/// The Switch Transformer's, f32 []: the sum over the experts of each one's share of the choices times its mean share
/// of the scores, times their number. It is 1 where either is even. `chosen` is what `route` made of `logits`.
Tensor balance_loss(const Tensor& logits, const Tensor& chosen, Scoring scoring);

/// Collects the loss of each router that runs on this thread while it lives, as `observe` does a layer's result.
class BalanceLosses {
 public:
  BalanceLosses();
  BalanceLosses(const BalanceLosses&) = delete;
  BalanceLosses& operator=(const BalanceLosses&) = delete;
  ~BalanceLosses();

  /// The innermost, or null.
  static BalanceLosses* current();

  std::vector<Tensor> losses;

 private:
  BalanceLosses* outer_;
};

}  // namespace treadle
