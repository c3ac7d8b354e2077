// The product that `Bf16Compute` puts in place of a linear layer's, in two ops, so that a program rounds a matrix once
// for all the products that read it.
#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// Rows of bf16 are whole pieces of 16 bytes.
constexpr int64_t padded_to_eight(int64_t width) { return (width + 7) / 8 * 8; }

struct ProductFactor {
  Tensor matrix;  // in any float or block format, repacked or not
  bool transposed = false;
};

struct Bf16ProductAttributes {
  int64_t rows = 0;
  int64_t inner = 0;
  int64_t columns = 0;
  bool a_transposed = false;
  bool b_transposed = false;
};

/// A matrix as bf16, with zeros after each row.
/// Op "round_rows": inputs (matrix).
Tensor round_rows(const Tensor& matrix);

/// The sum of each column, as f32 [columns], of a matrix that is rounded first. It has no gradient.
/// Op "column_sums": inputs (the matrix as `round_rows` gives it), attributes int64_t: its columns.
Tensor column_sums(const Tensor& matrix);

/// a b + bias + addend, as f32 [rows, columns], of factors that are rounded first. It has no gradient.
/// Op "bf16_product": inputs (a and b as `round_rows` gives them, optional bias [columns], optional addend).
Tensor bf16_product(const ProductFactor& a, const ProductFactor& b, const Tensor& bias = {}, const Tensor& addend = {});

}  // namespace treadle
