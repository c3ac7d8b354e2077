#pragma once

namespace treadle::cuda {

/// RoPE's operands. With no pairs it turns nothing.
struct Rotation {
  const float* frequencies = nullptr;  // [pairs]
  int pairs = 0;
  bool interleaved = false;
  float scale = 1;
};

}  // namespace treadle::cuda
