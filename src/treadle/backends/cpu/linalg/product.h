// The f32 product of tensors, as a phase of any kernel. Each sum runs along the inner dimension in chunks of 256, so a
// result depends neither on the threads nor on the other rows and columns.
#pragma once

#include "treadle/backends/cpu/kernel.h"

namespace treadle::cpu {

/// c = scale * a b + addend. The leading dimensions of a and b broadcast to c's.
struct Product {
  Tensor a;                   // f32 [..., rows, inner], with any strides
  Tensor b;                   // f32 [..., inner, columns], with any strides, or a repacked matrix in any format
  bool transposes_b = false;  // b is [..., columns, inner]
  Tensor c;                   // f32 [..., rows, columns], with contiguous rows
  bool adds = false;          // to what c holds
  float scale = 1;
  Tensor addend;          // optional: f32 that broadcasts to c, with contiguous rows
  int64_t first_row = 0;  // of a repacked b that is not transposed: where the inner dimension begins
};

/// Whether a weight can be a product's b.
bool is_multipliable(const Tensor& weight);

void add_product(Kernel& kernel, Product product);
/// On this thread, for a task that learns its product's sizes only as it runs.
void multiply_now(Product product, const Routines& routines);

/// Scratch memory for the phases of `node`, as a tensor that a product can take.
Tensor add_floats(Kernel& kernel, const Node& node, Shape shape);

}  // namespace treadle::cpu
