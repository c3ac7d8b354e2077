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

template <class Format>
struct RoundUnits {
  __device__ void operator()(int64_t piece) const {
    constexpr int unit_width = column_values(Format::form);
    const int64_t row = piece / pieces;
    const auto first = static_cast<int>(piece - row * pieces) * 8;
    const std::byte* unit = units + (row / tile_rows * columns + first / unit_width) * Format::bytes;
    float values[8];  // a unit has zeros after the row's end
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] = any_unit_value<Format>(unit, row % tile_rows, first % unit_width + i);
    write_eight(out + piece * 8, values);
  }

  const std::byte* units;
  int columns;
  int64_t pieces;
  Bf16* out;
};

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
  with_any_unit(matrix.dtype(), [&](auto unit) {
    launch_values(stream, count, RoundUnits<decltype(unit)>{data<std::byte>(matrix), columns, pieces, out});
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
