// The host's side of an op test: float64 values, and how they reach a backend.
#pragma once

#include <cstddef>
#include <random>
#include <vector>

#include "treadle/core/tensor.h"

namespace treadle::testing {

enum class Placement {
  absent,  // an optional input that is left out
  plain,
  matrix,  // through Backend::load_weight
  table,
  keys,  // an empty pool from Backend::allocate_cache
  values,
};

struct Array {
  Shape shape;
  std::vector<double> values;  // row-major, each exactly what the dtype holds
  DType dtype = DType::f32;
  Placement placement = Placement::absent;
  std::vector<std::byte> bytes;  // the values as the dtype stores them; a reference's result needs none

  bool defined() const { return placement != Placement::absent; }
  int64_t size(int dimension) const { return shape[dimension < 0 ? shape.size() + dimension : dimension]; }
  double operator[](int64_t index) const { return values[index]; }
  Array placed(Placement where) const;
  /// A plain array with one value replaced.
  Array with(int64_t index, double value) const;
};

using Arrays = std::vector<Array>;

/// A plain input. The values are rounded to the dtype.
Array array_of(Shape shape, const std::vector<double>& values, DType dtype = DType::f32);
Array array_from_bytes(TensorSpec spec, std::vector<std::byte> bytes);
/// Zeros for a reference to fill.
Array result_of(Shape shape, DType dtype = DType::f32);

inline constexpr DType weight_formats[] = {DType::f32,    DType::f16,     DType::bf16,  DType::q4_0,    DType::q4_1,
                                           DType::q5_0,   DType::q5_1,    DType::q8_0,  DType::q4_k,    DType::q5_k,
                                           DType::q6_k,   DType::mxfp4,   DType::q2_k,  DType::q3_k,    DType::iq4_nl,
                                           DType::iq4_xs, DType::iq1_s,   DType::iq1_m, DType::iq2_xxs, DType::iq2_xs,
                                           DType::iq2_s,  DType::iq3_xxs, DType::iq3_s, DType::tq1_0,   DType::tq2_0};

/// The formats of quantized Hugging Face checkpoints, which have no descriptor.
inline constexpr DType checkpoint_formats[] = {DType::int4, DType::nf4, DType::fp8};

/// A GPU's products take NF4's levels as f16 numbers.
inline constexpr double nf4_gpu_tolerance = 3e-4;

/// Four rows of blocks whose codes are the least and the greatest that the format has, under its greatest scales.
Array extreme_blocks(int64_t width, DType dtype);

/// Seeded inputs, the same with every standard library.
class Random {
 public:
  /// From `low` up to, but without, `high`.
  double between(double low, double high);
  int64_t below(int64_t limit) { return static_cast<int64_t>(engine_() % limit); }

  Array uniform(Shape shape, double low = -1, double high = 1, DType dtype = DType::f32);
  /// From `low` to `high`, both included.
  Array integers(Shape shape, int low, int high, DType dtype = DType::i32);
  /// Values of about 0.1 or less, in any float or block format. Blocks get random bits, so that every code occurs.
  Array weight(Shape shape, DType dtype);
  /// 0 to count - 1, shuffled.
  std::vector<double> permutation(int64_t count);

 private:
  std::mt19937 engine_{1};
};

}  // namespace treadle::testing
