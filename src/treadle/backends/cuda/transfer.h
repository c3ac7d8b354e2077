// Small copies between pinned and device memory. One kernel does many, and the copy engine's hand-over is spared.
#pragma once

#include "treadle/backends/cuda/stream.h"

namespace treadle::cuda {

struct Transfer {
  static constexpr size_t most_bytes = 32 << 10;

  std::byte* to;
  const std::byte* from;
  size_t size;
};

/// No two write the same byte.
struct Transfers {
  static constexpr int most = 16;

  Transfer items[most];
  int count = 0;
};

void launch_transfers(const Transfers& transfers, const Stream& stream);

}  // namespace treadle::cuda
