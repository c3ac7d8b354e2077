// What the host tells the kernels of quantized and float products.
#pragma once

#include <cstddef>
#include <cstdint>

#include "treadle/backends/cuda/stream.h"
#include "treadle/quant/dtype.h"

namespace treadle {
enum class Activation;
}

namespace treadle::cuda {

/// A matrix is [tile][column] of units. A tile is 16 rows, and a unit holds one column's values of them, in the order
/// in which tensor cores take them (unit.cuh). Both are padded with zeros.
inline constexpr int tile_rows = 16;

/// How a product wants its input (chunk.cuh).
enum class Form : uint8_t {
  super_block,  // int8, with a scale for 256 values
  small_block,  // int8, with a scale for 32
  f16,          // the sum of two such numbers, with a scale for 64 values
  bf16,         // likewise, without a scale
};

/// The values in a column.
constexpr int column_values(Form form) { return form == Form::super_block || form == Form::small_block ? 256 : 64; }

/// One column of one token, in any form.
inline constexpr int chunk_bytes = 320;

/// A product's kernel chooses between the formats of one set as it runs. Its registers are those that the most
/// demanding needs, so a format that is added to `extra` cannot slow the common ones.
enum class FormatSet : uint8_t { common, extra };

struct UnitShape {
  Form form;
  int bytes;
  FormatSet set;
};

/// Refuses a format that has no units.
UnitShape unit_shape(DType dtype);

/// The name of the ceiling that a product is measured against.
inline const char* arithmetic_of(DType dtype) { return column_values(unit_shape(dtype).form) == 64 ? "f16" : "int8"; }

/// Rows of f32, with the norm that comes before a product.
struct ProductInput {
  const float* x = nullptr;
  int tokens = 0;
  int width = 0;
  const float* norm_weight = nullptr;  // null without a norm
  const float* norm_bias = nullptr;
  float epsilon = 0;
  bool centered = false;
};

/// Writes the chunks [column][token].
void make_chunks(const ProductInput& input, Form form, std::byte* chunks, const Stream& stream);

struct ProductMatrix {
  const std::byte* units = nullptr;
  const std::byte* up_units = nullptr;  // a second matrix of this shape and format, which scales the activation
  const float* bias = nullptr;
  const float* up_bias = nullptr;
  const std::byte* chunks = nullptr;  // null where `makes_own_chunks` says so
  float* out = nullptr;               // [tokens, rows]
  int rows = 0;
  DType dtype = DType::f32;
  int unit_bytes = 0;
  int columns = 0;

  // The launch fills these.
  int first_block = 0;
  int blocks = 0;
};

inline constexpr int most_product_matrices = 4;

/// The op "projection".
struct Product {
  ProductInput input;
  ProductMatrix matrices[most_product_matrices];
  int matrix_count = 0;
  bool activates = false;
  Activation activation = {};
  const float* residual = nullptr;
  bool frozen = true;  // no earlier kernel writes the units, so they may be read while it runs
};

/// `multiply_few` is bound by memory and takes up to this many tokens; `multiply_many` is bound by arithmetic.
inline constexpr int few_tokens = 8;

/// Whether `multiply_few` reads x itself, which saves a kernel.
constexpr bool makes_own_chunks(int64_t tokens, bool centered, bool norm_bias) {
  return tokens == 1 && !centered && !norm_bias;
}

/// The matrices must have formats of one set.
void multiply_few(Product product, const Stream& stream);
void multiply_many(Product product, const Stream& stream);

}  // namespace treadle::cuda
