#pragma once

#include <span>

#include "treadle/core/tensor.h"
#include "treadle/ops/cache/write_cache.h"

namespace treadle {

/// The tokens of several sequences, end to end. Prefill, decode and mixed steps differ only in these values.
/// All tensors are i32.
struct Batch {
  Tensor tokens;           // [tokens]
  Tensor positions;        // [tokens]
  Tensor sequence_starts;  // [sequences + 1]
  Tensor logit_rows;       // [rows]: the tokens whose logits are wanted; there may be none

  Tensor page_table;               // [sequences, most pages]
  Tensor write_slots;              // [tokens]
  std::span<const KvPages> cache;  // one for each of the model's cache specifications
};

}  // namespace treadle
