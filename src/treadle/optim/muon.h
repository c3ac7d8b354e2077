#pragma once

#include "treadle/optim/optimizer.h"

namespace treadle::optim {

/// What multiplies the orthogonal update of a matrix [rows, columns].
enum class MuonScale {
  like_adamw,  // 0.2 * sqrt(max(rows, columns)), so that AdamW's learning rates carry over (Liu et al.)
  original,    // sqrt(max(1, rows / columns))
};

struct MuonOptions {
  double learning_rate = 1e-3;
  double momentum = 0.95;
  bool nesterov = true;
  int iterations = 5;  // of Newton-Schulz
  MuonScale scale = MuonScale::like_adamw;
  double weight_decay = 0.1;
  /// Matrices that AdamW should train instead, as is usual for embeddings and the output layer. It always trains
  /// parameters of fewer than two dimensions.
  std::function<bool(const Parameter&)> uses_adamw;
  double beta1 = 0.9;  // these three are AdamW's
  double beta2 = 0.95;
  double epsilon = 1e-8;
};

/// Momentum whose matrix is made nearly orthogonal (Jordan et al.). A parameter counts as the matrix [its first
/// dimension, the rest]. Its state is "velocity", or else AdamW's.
class Muon final : public Optimizer {
 public:
  explicit Muon(std::vector<Parameter> parameters, MuonOptions options = {});

 private:
  void update(std::span<const Tensor> gradients, const Step& step) override;

  MuonOptions options_;
  std::vector<Tensor> first_moments_;
  std::vector<Tensor> second_moments_;  // undefined for Muon's own parameters
};

}  // namespace treadle::optim
