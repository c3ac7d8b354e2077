#include "treadle/backends/cuda/launch.cuh"
#include "treadle/backends/cuda/linalg/format_sets.cuh"
#include "treadle/backends/cuda/linalg/units.h"
#include "treadle/backends/cuda/ptx.cuh"
#include "treadle/base/error.h"

namespace treadle::cuda {
namespace {

constexpr int threads = 256;

/// Adds the codes of one run of 32 values to a row's words, which are [plane][k / 4].
template <class Format>
__device__ __forceinline__ void add_run(const uint8_t* codes, int run, uint32_t (&words)[Format::Packing::bits][8]) {
  using Packing = typename Format::Packing;
  for (int k = 0; k < 32; ++k) {
    const int shift = k % 4 * 8;
    const uint32_t top = ((codes[k] ^ Packing::zero) << (8 - Packing::bits)) & 0xFF;
    if constexpr (Packing::looks_up) {
      words[run / 2][k / 4] |= uint32_t{codes[k]} << (run % 2 * 16 + k % 4 * 4);
    } else if constexpr (Packing::bits == 8) {
      words[run][k / 4] |= top << shift;
    } else {
      words[run / 2][k / 4] |= top >> 4 << (shift + run % 2 * 4);
      if constexpr (constexpr int bits = Format::extra_bits; bits > 0) {
        words[4 + run * bits / 8][k / 4] |= (top & 15) >> (4 - bits) << (shift + run * bits % 8);
      }
    }
  }
}

template <class Format>
__device__ __forceinline__ void write_scales(const quant::UnpackedBlock& block, int row, int index, std::byte* unit) {
  using Packing = typename Format::Packing;
  if constexpr (Format::super) {
    for (int group = 0; group < Format::groups; ++group) {
      write(unit + Format::scale_at(row, group), block.scales[group]);
      if (Packing::affine) write(unit + Format::minimum_at(row, group), block.minimums[group]);
    }
    write(unit + Format::factor_at(row), block.scale_factor);
    if (Packing::affine) write(unit + Format::factor_at(row) + 2, block.minimum_factor);
  } else if constexpr (Packing::exponent_scale) {
    write(unit + Format::scale_at(row, index), static_cast<uint8_t>(block.scale_factor));
  } else {
    write(unit + Format::scale_at(row, index), block.scale_factor);
    if (Packing::affine) write(unit + Format::minimum_at(row, index), block.minimum_factor);
  }
}

/// One row of one unit, from the `count` values that exist at `source`.
template <class Format>
__device__ __forceinline__ void pack_row(const std::byte* source, int count, int row, std::byte* unit) {
  if constexpr (Compact<Format>) {
    const FileRow<Format> file = {source, count * int64_t{Format::row_bytes} / column_values(Format::form)};
#pragma unroll 1
    for (int i = 0; i < Format::row_bytes / 4; ++i) write(unit + Format::word_at(row, i), file.word(i));
    if (Format::row_bytes % 4 != 0) write(unit + Format::tail_at(row), static_cast<uint16_t>(file.tail()));
  } else if constexpr (holds_floats<Format>) {
    using Value = typename Format::Value;
    for (int k = 0; k < 64; ++k) {
      write(unit + Format::value_at(row, k), k < count ? read<Value>(source + k * sizeof(Value)) : Value(0.0F));
    }
  } else {
    using Packing = typename Format::Packing;
    uint32_t words[Packing::bits][8] = {};
#pragma unroll 1
    for (int index = 0; index < 256 / Packing::values; ++index) {
      quant::UnpackedBlock block = {};
      if (index * Packing::values < count) {
        Packing::unpack(source + index * Packing::bytes, block);
#pragma unroll 1
        for (int run = 0; run < Packing::values / 32; ++run)
          add_run<Format>(block.codes + 32 * run, index + run, words);
      }
      write_scales<Format>(block, row, index, unit);
    }
    for (int i = 0; i < Packing::bits * 8; ++i) {
      write(unit + i / 8 * plane_bytes + Format::word_at(row, i % 8 * 4), words[i / 8][i % 8]);
    }
  }
}

/// A thread for each row of each unit.
template <class Format>
__global__ void __launch_bounds__(threads) pack(const std::byte* source, int64_t rows, int width, int64_t row_bytes,
                                                int column_bytes, int64_t count, std::byte* units) {
  constexpr int values = column_values(Format::form);
  const int64_t unit = (static_cast<int64_t>(blockIdx.x) * threads + threadIdx.x) / tile_rows;
  if (unit >= count) return;
  const int columns = divide_up(width, values);
  const int column = unit % columns;
  const int64_t row = unit / columns * tile_rows + threadIdx.x % tile_rows;
  pack_row<Format>(source + row * row_bytes + column * column_bytes, row < rows ? width - column * values : 0,
                   threadIdx.x % tile_rows, units + unit * Format::bytes);
}

template <class Format>
__global__ void __launch_bounds__(threads)
    gather(const std::byte* units, int64_t rows, int width, const int32_t* ids, float* out, Fault outside) {
  constexpr int values = column_values(Format::form);
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  const int k = blockIdx.y * threads + threadIdx.x;
  if (k >= width) return;
  const int id = ids[blockIdx.x];
  float value = 0;
  if (id >= 0 && id < rows) {
    const int64_t unit = static_cast<int64_t>(id / tile_rows) * divide_up(width, values) + k / values;
    value = any_unit_value<Format>(units + unit * Format::bytes, id % tile_rows, k % values);
  } else if (k == 0) {
    report(outside, id, rows);
  }
  out[static_cast<int64_t>(blockIdx.x) * width + k] = value;
}

}  // namespace

UnitShape unit_shape(DType dtype) {
  UnitShape shape = {};
  with_unit_in<FormatSet::common>(dtype, [&](auto unit) { shape = {unit.form, unit.bytes, FormatSet::common}; });
  with_unit_in<FormatSet::extra>(dtype, [&](auto unit) { shape = {unit.form, unit.bytes, FormatSet::extra}; });
  if (shape.bytes == 0) {  // nvcc cannot compile the checked patterns of `fail`
    throw Error(ErrorKind::unsupported,
                "CUDA has no kernels for weights in " + std::string(name(dtype)) + ". Use --device cpu.");
  }
  return shape;
}

void pack_units(const MatrixShape& shape, const std::byte* rows, std::byte* units, const Stream& stream) {
  with_any_unit(shape.dtype, [&](auto unit) {
    const int64_t count = shape.bytes() / unit.bytes;
    launch(pack<decltype(unit)>, {.grid = dim3(divide_up<int64_t>(count * tile_rows, threads)), .block = dim3(threads)},
           stream, rows, shape.rows, static_cast<int>(shape.width), byte_size(shape.dtype, shape.width),
           static_cast<int>(byte_size(shape.dtype, column_values(unit.form))), count, units);
  });
}

void gather_rows(const MatrixShape& shape, const std::byte* units, const int32_t* ids, int64_t count, float* out,
                 const Fault& outside, const Stream& stream) {
  const dim3 grid(count, divide_up<int64_t>(shape.width, threads));
  with_any_unit(shape.dtype, [&](auto unit) {
    launch(gather<decltype(unit)>, {.grid = grid, .block = dim3(threads), .overlap = true}, stream, units, shape.rows,
           static_cast<int>(shape.width), ids, out, outside);
  });
}

}  // namespace treadle::cuda
