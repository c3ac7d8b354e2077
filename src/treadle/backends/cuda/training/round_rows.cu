// The op "round_rows". A thread writes eight values.
#include "treadle/backends/cuda/linalg/format_sets.cuh"
#include "treadle/backends/cuda/linalg/weights.h"
#include "treadle/backends/cuda/training/bf16.cuh"

namespace treadle::cuda {
namespace {

struct RoundFloats {
  __device__ void operator()(int64_t piece) const {
    const int64_t row = piece / pieces;
    const int64_t first = (piece - row * pieces) * 8;
    const float* from = x + row * row_step + first * column_step;
    float values[8];
    if (column_step == 1 && first + 8 <= width && reinterpret_cast<uintptr_t>(from) % 16 == 0) {
      read_eight(values, from);
    } else {
#pragma unroll
      for (int i = 0; i < 8; ++i) values[i] = first + i < width ? from[i * column_step] : 0;
    }
    write_eight(out + piece * 8, values);
  }

  const float* x;
  int64_t row_step;
  int64_t column_step;
  int64_t width;
  int64_t pieces;  // in a row
  Bf16* out;
};

/// What `unit_value` gives for eight values of one group, with the loads shared, and no conversion instruction for
/// each.
template <class Format>
__device__ __forceinline__ void read_codes(float (&values)[8], const std::byte* unit, int row, unsigned first) {
  using Packing = typename Format::Packing;
  const auto group = static_cast<int>(first / Packing::group_values);
  const auto half = [&](int at) { return __half2float(read<__half>(unit + at)); };
  const int scale_at = Format::scale_at(row, group);
  float scale = Format::super             ? half(Format::factor_at(row)) * read<int8_t>(unit + scale_at)
                : Packing::exponent_scale ? power_of_two(read<uint8_t>(unit + scale_at))
                                          : half(scale_at);
  scale *= 1.0f / Format::excess;
  const int minimum_at = Format::minimum_at(row, group);
  const float minimum = !Packing::affine ? 0
                        : Format::super  ? half(Format::factor_at(row) + 2) * read<uint8_t>(unit + minimum_at)
                                         : half(minimum_at);
  const std::byte* words = unit + Format::word_at(row, static_cast<int>(first % 32));
#pragma unroll
  for (int quad = 0; quad < 2; ++quad) {
    const auto plane = [&](int p) { return read<uint32_t>(words + p * plane_bytes + quad * 16); };
    const uint32_t bytes =
        code_word<Format>(static_cast<int>(first / 32), plane) ^ (Packing::affine ? 0 : 0x80 * each_byte);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float raised = __uint_as_float(__byte_perm(bytes, 0x4B000000, 0x7650 + i));  // by 2^23
      values[quad * 4 + i] = __fmul_rn(scale, raised - (Packing::affine ? 0x1p23f : 0x1p23f + 128)) - minimum;
    }
  }
}

/// Values 8 run to 8 run + 7 of a row.
template <class Format>
__device__ __forceinline__ void read_run(float (&values)[8], const std::byte* unit, int row, int run) {
  if constexpr (std::is_same_v<Format, Unit<DType::bf16>> || std::is_same_v<Format, Unit<DType::f16>>) {
#pragma unroll
    for (int i = 0; i < 8; i += 2) {
      const auto pair = read<uint32_t>(unit + Format::value_at(row, run * 8 + i));
      const auto* halves = reinterpret_cast<const typename Format::Value*>(&pair);
      values[i] = static_cast<float>(halves[0]);
      values[i + 1] = static_cast<float>(halves[1]);
    }
  } else if constexpr (!Compact<Format> && !holds_floats<Format>) {
    read_codes<Format>(values, unit, row, run * 8);
  } else {
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] = any_unit_value<Format>(unit, row, run * 8 + i);
  }
}

constexpr int block_columns = 256;
constexpr int unit_warps = 4;

/// A block takes 256 columns of a tile. A warp writes one row at a time, and reads for its four rows first.
template <class Format>
__global__ void __launch_bounds__(unit_warps* warp_size)
    round_units(const std::byte* units, int columns, int64_t rows, int width, Bf16* out) {
  constexpr unsigned unit_width = column_values(Format::form);
  constexpr int own_rows = tile_rows / unit_warps;
  follow_previous_kernel();
  const unsigned slices = divide_up(width, block_columns);
  const int64_t tile = blockIdx.x / slices;
  const unsigned first = blockIdx.x % slices * block_columns + threadIdx.x % warp_size * 8;
  if (first >= static_cast<unsigned>(width)) return;
  const std::byte* unit = units + (tile * columns + first / unit_width) * Format::bytes;
  const auto top = static_cast<int>(threadIdx.x / warp_size % unit_warps);
  float values[own_rows][8];  // a unit has zeros after the rows' ends
#pragma unroll
  for (int row = 0; row < own_rows; ++row)
    read_run<Format>(values[row], unit, top + row * unit_warps, static_cast<int>(first % unit_width / 8));
#pragma unroll
  for (int row = 0; row < own_rows; ++row) {
    if (const int64_t at = tile * tile_rows + top + row * unit_warps; at < rows)
      write_eight(out + at * width + first, values[row]);
  }
}

}  // namespace

bool can_round(const Tensor& matrix) {
  return matrix.layout() == Layout::matrix || (matrix.layout() == Layout::plain && matrix.dtype() == DType::f32);
}

void write_rounded(const Tensor& matrix, Bf16* out, const Stream& stream) {
  const int64_t pieces = padded_to_eight(matrix.size(1)) / 8;
  const int64_t count = matrix.size(0) * pieces;
  if (matrix.layout() == Layout::plain) {
    const Shape& steps = matrix.strides();
    return launch_values(stream, count,
                         RoundFloats{data<float>(matrix), steps[0], steps[1], matrix.size(1), pieces, out});
  }
  const int columns = matrix_shape(matrix).columns();
  const int64_t blocks = divide_up<int64_t>(matrix.size(0), tile_rows) * divide_up<int64_t>(pieces * 8, block_columns);
  with_any_unit(matrix.dtype(), [&](auto unit) {
    launch(round_units<decltype(unit)>, {.grid = dim3(blocks), .block = unit_warps * warp_size, .overlap = true},
           stream, data<std::byte>(matrix), columns, matrix.size(0), static_cast<int>(pieces * 8), out);
  });
}

Tensor add_rounded(const Tensor& matrix, Kernel& kernel) {
  Tensor rounded = kernel.add_workspace(matrix.size(0) * padded_to_eight(matrix.size(1)) * int64_t{sizeof(Bf16)});
  kernel.add_launch([=](const Stream& stream) { write_rounded(matrix, data<Bf16>(rounded), stream); });
  return rounded;
}

bool round_rows_kernel(const Node& node, Kernel& kernel) {
  if (!can_round(node.inputs[0])) return false;
  kernel.add_launch(
      [node](const Stream& stream) { write_rounded(node.inputs[0], data<Bf16>(node.outputs[0]), stream); });
  return true;
}

}  // namespace treadle::cuda
