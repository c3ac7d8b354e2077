// The product of two bf16 matrices on the tensor cores, and what may happen to its sums before they are written.
#pragma once

#include "treadle/backends/cuda/training/bf16.h"
#include "treadle/ops/elementwise/activation.h"

namespace treadle::cuda {

inline constexpr int product_tile = 128;

enum class Finish {
  none,
  activate,     // the result is function(sum). The sum itself goes to `before`, unless that is null
  times_slope,  // the result is sum * function'(before)
  exponentiate  // see `Powers`; not with scratch memory
};

inline constexpr int powers_width = 64;

/// For a softmax, with logits that count in powers of two. A logit is sum * scale, or cap * tanh(that / cap). The
/// result is 2^(logit - its row's offset), times the slope of that tanh.
struct Powers {
  float scale = 1;
  float cap = 0;
  const float* offsets = nullptr;
  /// [columns / powers_width, rounded up, rows]: log2 of the sum of 2^logit over that many columns, whatever the
  /// offset.
  float* log_totals = nullptr;
  const int32_t* targets = nullptr;  // for each row, the column whose logit goes to `target_logits`, if there is one
  float* target_logits = nullptr;
};

/// The functions that `activate` and `times_slope` take.
constexpr bool can_finish(Activation function) {
  return function == Activation::silu || function == Activation::gelu_tanh;
}

inline constexpr int most_terms = 6;

struct ProductTerm {
  const Bf16* a = nullptr;
  const Bf16* b = nullptr;
  int64_t inner = 0;
  int64_t a_stride = 0;
  int64_t b_stride = 0;
};

/// sum = a b + the products in `more` + bias + addend, in f32. The finished result goes to `out`, `rounded` or both.
///
/// A matrix of bf16 begins at a multiple of 16 bytes, and zeros follow each row up to a multiple of 8 values. Strides
/// count values, and 0 stands for rows that follow one another.
struct Bf16Product {
  Bf16ProductAttributes sizes;
  const Bf16* a = nullptr;
  const Bf16* b = nullptr;
  const float* bias = nullptr;
  const float* addend = nullptr;  // may be `out`
  float* out = nullptr;
  int64_t out_stride = 0;                // of `addend` too
  const Bf16* rounded_addend = nullptr;  // in place of `addend`; may be `rounded`
  Bf16* rounded = nullptr;
  int64_t rounded_stride = 0;  // of `rounded_addend` and `before` too
  Finish finish = Finish::none;
  Activation function = Activation::gelu_tanh;
  Bf16* before = nullptr;
  Powers powers = {};
  int64_t a_stride = 0;
  int64_t b_stride = 0;
  /// Transposed like a and b, such as an adapter's factors. Each only lengthens the inner dimension.
  ProductTerm more[most_terms - 1] = {};
  int more_count = 0;
  /// Not with scratch memory. The matrix of b for each tile of rows; -1 skips the tile. A stack of several, as of
  /// experts, is not transposed.
  const int32_t* b_of_tile = nullptr;
  int64_t b_matrices = 1;
  /// For `multiply_in_parts` alone. Where each part of the inner dimension begins, at a multiple of `product_tile`, and
  /// then the end.
  const int32_t* part_starts = nullptr;
};

/// The scratch memory that `multiply` can use.
int64_t product_scratch_bytes(const Bf16ProductAttributes& sizes, const Properties& properties);
/// Where tiles are too few, blocks share the inner dimension, and a second kernel adds their parts in order. With null
/// for `scratch` they never do, so a row's result does not depend on the number of rows.
void multiply(const Bf16Product& product, float* scratch, const Stream& stream);
/// Each part of the inner dimension gives a matrix of its own in `out`, after the one before.
void multiply_in_parts(const Bf16Product& product, int parts, const Stream& stream);

}  // namespace treadle::cuda
