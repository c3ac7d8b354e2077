// The kernels behind bf16_product.h. They get a product with all its strides filled in, and the first part
// of the inner dimension takes its further terms.
#pragma once

#include "treadle/backends/cuda/training/bf16_product.h"

namespace treadle::cuda {

/// The inner values in a stage of shared memory.
inline constexpr int product_depth = 64;

struct ProductPlan {
  int width = 0;  // of a tile, which has `product_tile` rows
  int parts = 1;
  bool alternate = false;  // warpgroups take tiles in turns
};

struct InnerParts {
  int count = 1;
  int depth = 0;  // of each, in whole stages, unless the product has `part_starts`
};

/// What `multiply` does once it has chosen. Several parts need scratch memory as `add_parts` reads it.
void multiply_as_planned(const Bf16Product& product, const ProductPlan& plan, float* scratch, const Stream& stream);

/// The plan that ends soonest, by an estimate.
ProductPlan plan_for_warps(const Bf16ProductAttributes& sizes, int most_parts, const Properties& properties);
void multiply_with_warps(const Bf16Product& product, const InnerParts& parts, const Stream& stream);

/// The same where the card has `warpgroups`. Their kernel takes no empty matrix, and f32 only in aligned rows.
/// It writes no f32 after `times_slope`.
bool suits_warpgroups(const Bf16Product& product);
ProductPlan plan_for_warpgroups(const Bf16ProductAttributes& sizes, int most_parts, const Properties& properties);
void multiply_with_warpgroups(const Bf16Product& product, const ProductPlan& plan, const InnerParts& parts,
                              const Stream& stream);

/// Finishes a product whose a b lies in `parts`: [count, rows, columns padded to eight].
void add_parts(const Bf16Product& product, const float* parts, int count, const Stream& stream);

}  // namespace treadle::cuda
