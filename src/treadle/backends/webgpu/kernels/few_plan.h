#pragma once

#include "treadle/backends/webgpu/kernel.h"

namespace treadle::webgpu {

/// How few_tokens.wgsl shares out a product. A small one gets a short shader, which is soon compiled.
struct FewPlan {
  struct Work {
    int64_t tokens;
    int64_t rows;  // of each token's results together
    bool is_gated;
  };

  FewPlan(const Properties& properties, const Tensor& weight, const Work& work);
  void describe(Dispatch& dispatch) const;

  bool is_large;
  int threads = 256;
  int64_t depth = 1;
  int64_t buffers = 1;
  int64_t stages = 1;  // quads of the input that a thread loads at once
  int64_t slab_units;
  int64_t most_chunks;  // of a workgroup
  int64_t chunks;       // of a row, in one slab
  int64_t tile_rows;
};

}  // namespace treadle::webgpu
