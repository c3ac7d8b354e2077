#include "treadle/backends/cuda/launch.cuh"
#include "treadle/backends/cuda/linalg/format_sets.cuh"
#include "treadle/backends/cuda/quantization/blocks.h"

namespace treadle::cuda {
namespace {

constexpr int threads = 128;

/// A thread for each block.
template <class Packing>
__global__ void __launch_bounds__(threads) decode(const std::byte* blocks, int64_t count, float* values) {
  const int64_t index = static_cast<int64_t>(blockIdx.x) * threads + threadIdx.x;
  if (index >= count) return;
  quant::UnpackedBlock block;
  Packing::unpack(blocks + index * Packing::bytes, block);
  const float factor =
      Packing::exponent_scale ? power_of_two(block.scale_factor) : __half2float(__ushort_as_half(block.scale_factor));
#pragma unroll 1
  for (int i = 0; i < Packing::values; ++i) {
    const int group = i / Packing::group_values;
    int code = block.codes[i] - Packing::zero;
    if constexpr (Packing::looks_up) code = static_cast<int>(look_up<Packing>(block.codes[i]) << 24) >> 24;
    float value = __fmul_rn(factor * block.scales[group], static_cast<float>(code));
    if constexpr (Packing::affine)
      value -= __half2float(__ushort_as_half(block.minimum_factor)) * block.minimums[group];
    values[index * Packing::values + i] = value;
  }
}

/// A thread for each value.
template <class Format>
__global__ void __launch_bounds__(threads)
    decode_compact(const std::byte* blocks, int64_t size, int64_t count, float* values) {
  constexpr int column = column_values(Format::form);
  const int64_t index = static_cast<int64_t>(blockIdx.x) * threads + threadIdx.x;
  if (index >= count) return;
  const int64_t skipped = index / column * Format::row_bytes;
  values[index] = compact_value<Format>(FileRow<Format>{blocks + skipped, size - skipped}, index % column);
}

template <DType dtype>
__global__ void __launch_bounds__(threads)
    encode(const float* values, int64_t count, std::byte* blocks, Fault too_large) {
  const int64_t index = static_cast<int64_t>(blockIdx.x) * threads + threadIdx.x;
  if (index >= count) return;
  values += index * 32;
  std::byte* block = blocks + index * quant::Packing<dtype>::bytes;
  float extreme = 0;
  for (int i = 0; i < 32; ++i) {
    if (fabsf(values[i]) > fabsf(extreme) || isnan(values[i])) extreme = values[i];
  }
  const float scale = dtype == DType::q8_0 ? fabsf(extreme) / 127 : extreme / -8;
  const __half stored = __float2half_rn(scale);
  if (!isfinite(__half2float(stored))) return report(too_large, index);
  write(block, stored);
  const float inverse = isfinite(1 / scale) ? 1 / scale : 0;
  if constexpr (dtype == DType::q8_0) {
    for (int i = 0; i < 32; ++i) write(block + 2 + i, static_cast<int8_t>(roundf(values[i] * inverse)));
  } else {
    const auto code = [&](int i) { return min(static_cast<int>(__fmul_rn(values[i], inverse) + 8.5F), 15); };
    for (int i = 0; i < 16; ++i) write(block + 2 + i, static_cast<uint8_t>(code(i) | code(i + 16) << 4));
  }
}

LaunchShape thread_for_each(int64_t count) {
  return {.grid = dim3(divide_up<int64_t>(count, threads)), .block = dim3(threads)};
}

}  // namespace

void decode_blocks(DType dtype, const std::byte* blocks, int64_t count, float* values, const Stream& stream) {
  with_any_unit(dtype, [&](auto unit) {
    if constexpr (Compact<decltype(unit)>) {
      launch(decode_compact<decltype(unit)>, thread_for_each(count), stream, blocks, byte_size(dtype, count), count,
             values);
    } else if constexpr (!holds_floats<decltype(unit)>) {
      using Packing = typename decltype(unit)::Packing;
      launch(decode<Packing>, thread_for_each(count / Packing::values), stream, blocks, count / Packing::values,
             values);
    }
  });
}

void encode_blocks(DType dtype, const float* values, int64_t count, std::byte* blocks, const Fault& too_large,
                   const Stream& stream) {
  launch(dtype == DType::q8_0 ? encode<DType::q8_0> : encode<DType::q4_0>, thread_for_each(count / 32), stream, values,
         count / 32, blocks, too_large);
}

}  // namespace treadle::cuda
