// A KV pool as kernels see it. Pools are plain tensors of [pages, heads, page_tokens, width], so the rows of one head
// in one page are contiguous, which is what a tile of attention copies.
#pragma once

#include "treadle/backends/cuda/stream.h"
#include "treadle/quant/dtype.h"

namespace treadle {
class Tensor;
}

namespace treadle::cuda {

inline constexpr int page_rows = 32;

struct Pool {
  char* data = nullptr;  // null for an absent pool
  DType dtype = DType::f16;
  int pages = 0;
  int heads = 0;
  int width = 0;
  int row_bytes = 0;

  static Pool of(const Tensor& tensor);

  /// A slot is page * page_rows + place in the page.
  constexpr char* row(unsigned slot, unsigned head) const {
    return data + uint64_t{(slot / page_rows * heads + head) * page_rows + slot % page_rows} *
                      static_cast<unsigned>(row_bytes);
  }
};

/// Where a batch's new keys and values go.
struct Slots {
  const int* data = nullptr;  // [tokens]
  Fault outside;
};

inline constexpr const char* slot_outside = "write_cache: slot {0} is outside a pool of {1}.";

}  // namespace treadle::cuda
