// Products with repacked weights: few_tokens.wgsl and many_tokens.wgsl.
#pragma once

#include <optional>

#include "treadle/backends/webgpu/kernel.h"
#include "treadle/ops/architecture/expert_mlp.h"
#include "treadle/ops/linalg/projection.h"

namespace treadle::webgpu {

inline constexpr int64_t product_tile = 64;

/// A projection, perhaps of layers that are stacked in each matrix, of which each row of the result chooses one.
struct Product {
  Projection parts;
  std::vector<Tensor> outputs;
  Tensor choices;       // i32 [rows]; undefined without a stack
  int64_t layers = 1;   // of the stack
  int64_t repeats = 1;  // rows of the result for each row of x
  Tensor order;         // from `add_ordering`
  std::optional<GateClamp> clamp;
};

/// Whether the weights are repacked, and a gate has the format of its partner.
bool can_multiply(const Projection& parts);

/// Sorts the choices into tiles if there are enough to fill some; otherwise the result is undefined.
Tensor add_ordering(Kernel& kernel, const Tensor& choices, int64_t layers);

void add_product(Kernel& kernel, Product product);

}  // namespace treadle::webgpu
