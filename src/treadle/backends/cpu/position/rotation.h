#pragma once

#include <cstdint>

#include "treadle/ops/position/rope.h"

namespace treadle::cpu {

/// The cosines and sines of one position, which serve all its heads. A thread has one at a time.
class Rotation {
 public:
  Rotation(const Tensor& frequencies, const RopeAttributes& attributes);

  /// Does nothing where the position is the present one.
  void move_to(int32_t position);
  void apply(const float* head, int64_t width, float* out) const;

 private:
  const float* frequencies_;
  int64_t pairs_;
  RopeAttributes attributes_;
  int64_t position_ = INT64_MIN;
  float* cosines_;
  float* sines_;
};

}  // namespace treadle::cpu
