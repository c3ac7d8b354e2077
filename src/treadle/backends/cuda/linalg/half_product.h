// What the host tells the kernels that multiply in f16 on Hopper's warpgroups. Weights are unpacked into registers, and
// the tokens are the other operand, in shared memory.
#pragma once

#include <optional>

#include "treadle/backends/cuda/linalg/units.h"

namespace treadle::cuda {

/// A slab is this many values of a token, in 128 bytes.
inline constexpr int slab_values = 64;
inline constexpr int slab_bytes = 2 * slab_values;

/// The tiles that a block multiplies at once: neighbours, or half as many of each matrix of a gated product.
inline constexpr int band_tiles = 16;
inline constexpr int band_rows = band_tiles * tile_rows;
inline constexpr int least_band_tokens = 16;
inline constexpr int most_band_tokens = 128;

constexpr int bands_of(int rows, bool gated) { return divide_up(rows, gated ? band_rows / 2 : band_rows); }

inline int slabs_of(const MatrixShape& shape) {
  return shape.columns() * column_values(unit_shape(shape.dtype).form) / slab_values;
}

/// The order of each 16 values of the input, which is the order in which units give their weights.
enum class HalfOrder : uint8_t {
  plain,        // of floats
  interleaved,  // of codes: 0, 2, 4 ... 14, 1, 3 ... 15
};

/// Nothing for f32, which these kernels do not take.
std::optional<HalfOrder> half_order(DType dtype);

/// A product's input after its norm. Each token is scaled by a power of two that brings its largest value below 2^15.
struct HalfInput {
  std::byte* slabs = nullptr;  // [slab][token], whose 16-byte piece p lies at p ^ token % 8, as wgmma reads it
  float* scales = nullptr;     // of each token, and room for most_band_tokens more
  int slab_count = 0;          // with zeros up to the end of the last unit
  HalfOrder order = {};
};

void write_halves(const ProductInput& input, const HalfInput& halves, const Stream& stream);

/// How a product is cut into jobs. A job is a band of rows, some tokens and a part of the columns.
struct HalfPlan {
  int band_tokens = 0;  // 32 or 128, and for the common set also 16 or 64
  int parts = 1;
  bool finishes = true;  // or the jobs leave their sums for `finish_parts`
  int bands = 0;         // of all matrices
};

/// A job's code stands once for each of its sums, so it has only the activations that gated MLPs commonly have.
bool jobs_can_gate(Activation activation);

struct HalfShape {
  MatrixShape matrix;  // the first; all have one HalfOrder and one FormatSet
  int tokens = 0;
  std::optional<Activation> activation;
  bool gated = false;
  int bands = 0;
};

HalfPlan plan_halves(const HalfShape& shape, const Properties& properties);

/// The sums that jobs leave are f32 [part][token][band][tile of the band][row]. Gated matrices' tiles alternate.
constexpr int64_t part_sum_bytes(const HalfPlan& plan, int tokens) {
  return plan.finishes ? 0 : int64_t{plan.parts} * tokens * plan.bands * band_rows * int64_t{sizeof(float)};
}

struct HalfProduct {
  Product product;
  HalfPlan plan;
  HalfInput input;
  float* part_sums = nullptr;
};

/// Writes the input, multiplies and finishes.
void multiply_halves(HalfProduct work, const Stream& stream);
/// Adds the parts in order, and applies biases, the activation and the residual.
void finish_parts(const HalfProduct& work, const Stream& stream);

}  // namespace treadle::cuda
