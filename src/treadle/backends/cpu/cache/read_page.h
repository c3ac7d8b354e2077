// How a kernel reads the KV cache without knowing its layout.
#pragma once

#include <cstdint>
#include <span>

#include "treadle/core/tensor.h"

namespace treadle::cpu {

/// Fills `values`, [page_tokens, width], with one head of one page of a pool of keys or values. A slot that was never
/// written may give anything. A page or a head outside the pool is an error.
void read_page(const Tensor& pool, int32_t page, int64_t head, std::span<float> values);

}  // namespace treadle::cpu
