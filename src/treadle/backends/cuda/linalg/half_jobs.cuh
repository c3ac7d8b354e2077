// The jobs of a HalfProduct, and their kernel.
#pragma once

#include "treadle/backends/cuda/linalg/epilogue.cuh"
#include "treadle/backends/cuda/linalg/half_results.cuh"

namespace treadle::cuda {

/// Jobs that run together share their operands in L2: they have at most this many runs of tokens.
inline constexpr int neighbouring_runs = 16;

template <int band_tokens>
class ProductJobs {
 public:
  __device__ __forceinline__ explicit ProductJobs(const HalfProduct& work)
      : work_(work), runs_(divide_up(work.product.input.tokens, band_tokens)) {}

  __device__ __forceinline__ bool exists(int index) const {
    return index < runs_ * work_.plan.bands * work_.plan.parts;
  }
  __device__ __forceinline__ bool reads_units_once() const { return runs_ == 1; }

  __device__ __forceinline__ HalfJob at(int index) const {
    const auto [run, band, part] = place_of(index);
    const ProductMatrix& matrix = matrix_of(work_.product, band);
    return {.units = matrix.units,
            .up_units = matrix.up_units,
            .dtype = matrix.dtype,
            .unit_bytes = matrix.unit_bytes,
            .columns = matrix.columns,
            .tiles = divide_up(matrix.rows, tile_rows),
            .first_tile = first_tile_of(band - matrix.first_block, matrix.up_units != nullptr),
            .first_column = matrix.columns * part / work_.plan.parts,
            .end_column = matrix.columns * (part + 1) / work_.plan.parts,
            .first_token = run * band_tokens,
            .tokens = min(band_tokens, work_.product.input.tokens - run * band_tokens)};
  }

  __device__ __forceinline__ void store(int index, int warp, HalfSums<band_tokens>& sums) const {
    const Product& product = work_.product;
    const auto [run, band, part] = place_of(index);
    const int token = run * band_tokens + lane_first_token();
    apply_scales<band_tokens>(work_.input.scales + token, sums);
    HalfDestination to = {.tokens = product.input.tokens - token};
    if (work_.plan.finishes) {
      const ProductMatrix& matrix = matrix_of(product, band);
      const bool gated = matrix.up_units != nullptr;
      const int row = lane_first_row(band - matrix.first_block, warp, gated);
      add_biases<band_tokens>(matrix.bias, matrix.up_bias, gated, row, matrix.rows, sums);
      if (gated) apply_gates<band_tokens>(product.activation, sums);
      const int64_t first = static_cast<int64_t>(token) * matrix.rows + row;
      to.out = matrix.out + first;
      to.residual = product.residual != nullptr ? product.residual + first : nullptr;
      to.token_step = matrix.rows;
      to.rows = result_rows(matrix.rows - row, gated);
    } else {
      to.token_step = work_.plan.bands * band_rows;
      to.out = work_.part_sums + (static_cast<int64_t>(part) * product.input.tokens + token) * to.token_step +
               lane_first_row(band, warp, false);
      to.rows = 2 * tile_rows;
    }
    to.store<band_tokens>(sums);
  }

 private:
  struct Place {
    int run;  // of tokens
    int band;
    int part;
  };

  __device__ __forceinline__ Place place_of(int index) const {
    const int pieces = work_.plan.bands * work_.plan.parts;
    const int first_run = index / (neighbouring_runs * pieces) * neighbouring_runs;
    const int runs = min(runs_ - first_run, static_cast<int>(neighbouring_runs));
    const int rest = index - first_run * pieces;
    return {first_run + rest % runs, rest / runs / work_.plan.parts, rest / runs % work_.plan.parts};
  }

  const HalfProduct& work_;
  int runs_;
};

template <FormatSet set, int band_tokens>
__global__ void __launch_bounds__(pipeline_bound(set, band_tokens), 1)
    multiply_bands(const __grid_constant__ HalfProduct work, const HalfRings rings) {
  const ProductJobs<band_tokens> jobs(work);
  HalfPipeline<set, band_tokens, ProductJobs<band_tokens>>(jobs, work.input, work.product.input.tokens, rings).run();
}

using BandKernel = void (*)(HalfProduct, HalfRings);

/// The instances of the extra set have a file of their own, since they take long to compile.
BandKernel extra_band_kernel(int band_tokens);

}  // namespace treadle::cuda
