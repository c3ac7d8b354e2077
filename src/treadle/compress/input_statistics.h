// What calibration learns of the inputs that matrices multiply.
#pragma once

#include <functional>
#include <map>

#include "treadle/compress/script.h"
#include "treadle/quant/error_feedback.h"

namespace treadle::compress {

/// Calls `visit(layer, x, gradient)` with the tokens of each layer of a stack that has any, or once with all tokens.
void for_each_share(const Use& use, const std::function<void(int64_t, const Tensor&, const Tensor&)>& visit);

/// One input, or one expert's share of it.
class InputStatistics {
 public:
  void add(const Tensor& x);
  int64_t tokens() const { return tokens_; }

  struct Model {
    quant::ErrorFeedback feedback;
    std::vector<float> diagonal;  // of the Hessian that it was made from, in the unit of its `importance`
  };

  /// The fewer the tokens are for the width, the more the Hessian is damped; `more_damping` is added to that, in the
  /// unit of the median channel. It gives up the sums.
  Model take_model(ThreadPool& pool, double more_damping = 0);

 private:
  Tensor hessian_;
  int64_t tokens_ = 0;
};

/// The matrices that multiply one input.
struct Input {
  std::vector<const Matrix*> matrices;
  std::vector<InputStatistics> shares;  // one for each layer of a stack, or else one
};

/// By the leader of each.
class Inputs : public std::map<const Matrix*, Input> {
 public:
  /// Notes the matrix, and sums the input once for all that share it.
  void add(const Use& use);
};

}  // namespace treadle::compress
