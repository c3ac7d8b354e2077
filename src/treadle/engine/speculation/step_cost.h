#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace treadle {

/// How long a decode step takes for its number of tokens, learnt from the steps that ran.
///
/// The logarithm of the time is a level, which drifts with the context's length and the machine's load, plus a slope
/// for each doubling of the tokens, which hardly drifts. A Kalman filter tells them apart.
class StepCost {
 public:
  StepCost();

  /// 0 until a step has been observed.
  double milliseconds(int64_t tokens) const;
  /// Against a step of one token.
  double relative(int64_t tokens) const;
  void observe(int64_t sequences, int64_t tokens, double duration_ms);

 private:
  static constexpr size_t size = 9;  // the level, then the slopes
  using Vector = std::array<double, size>;

  static Vector terms_of(int64_t tokens);

  Vector means_ = {0, 0.08, 0.2, 0.35, 0.5, 0.6, 0.65, 0.65, 0.65};
  std::array<Vector, size> covariance_ = {};
  int64_t sequences_ = 0;  // of the last step
};

}  // namespace treadle
