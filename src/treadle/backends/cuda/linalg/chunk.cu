#include "treadle/backends/cuda/launch.cuh"
#include "treadle/backends/cuda/linalg/chunk.cuh"
#include "treadle/backends/cuda/ptx.cuh"

namespace treadle::cuda {
namespace {

// Few, so that a block finds room beside those of a product.
constexpr int warps = 4;

/// The mean over a row of `term(value)`, by the whole block. Each call has its own `parts`.
template <class Term>
__device__ __forceinline__ float row_mean(const float* row, int width, float (&parts)[warps], const Term& term) {
  float sum = 0;
  const int whole =
      width % 4 == 0 && reinterpret_cast<uintptr_t>(row) % 16 == 0 ? width / 4 : 0;  // for every token alike
#pragma unroll 8
  for (int i = threadIdx.x; i < whole; i += warps * warp_size) {
    const float4 four = reinterpret_cast<const float4*>(row)[i];
    sum += (term(four.x) + term(four.y)) + (term(four.z) + term(four.w));
  }
#pragma unroll 1
  for (int k = 4 * whole + threadIdx.x; k < width; k += warps * warp_size) sum += term(row[k]);
  sum = warp_sum(sum);
  if (threadIdx.x % warp_size == 0) parts[threadIdx.x / warp_size] = sum;
  __syncthreads();
  return warp_sum<warps>(parts[threadIdx.x % warps]) / width;
}

/// A warp for each chunk. The blocks of one token each find its norm.
template <Form form>
__global__ void __launch_bounds__(warps* warp_size, 8) write_chunks(ProductInput input, std::byte* chunks) {
  using Values = ColumnValues<form>;
  __shared__ float parts[2][warps];
  const int token = blockIdx.x;
  const int column = blockIdx.y * warps + threadIdx.x / warp_size;
  const float* row = input.x + static_cast<int64_t>(token) * input.width;
  const bool inside = column * column_values(form) < input.width;
  ptx::let_next_kernel_start();
  if (input.norm_weight != nullptr && inside && threadIdx.x % warp_size * 32 < column_values(form)) {
    ptx::prefetch(input.norm_weight +
                  min(column * column_values(form) + static_cast<int>(threadIdx.x % warp_size) * 32, input.width - 1));
  }
  ptx::wait_for_previous_kernel();

  Values x = Values::load(row, input.width, column);
  if (input.norm_weight != nullptr) {
    const Values weights = Values::load(input.norm_weight, input.width, column);
    const Values biases = input.norm_bias != nullptr ? Values::load(input.norm_bias, input.width, column) : Values{};
    const float mean = input.centered ? row_mean(row, input.width, parts[0], [](float value) { return value; }) : 0;
    const float variance =
        row_mean(row, input.width, parts[1], [=](float value) { return (value - mean) * (value - mean); });
    const float factor = rsqrtf(variance + input.epsilon);
#pragma unroll
    for (int i = 0; i < Values::count; ++i)
      x.values[i] = fmaf((x.values[i] - mean) * factor, weights.values[i], biases.values[i]);
  }
  if (inside) write_chunk(x, chunks + (static_cast<int64_t>(column) * input.tokens + token) * chunk_bytes);
}

}  // namespace

void make_chunks(const ProductInput& input, Form form, std::byte* chunks, const Stream& stream) {
  const auto kernel = form == Form::super_block   ? write_chunks<Form::super_block>
                      : form == Form::small_block ? write_chunks<Form::small_block>
                      : form == Form::f16         ? write_chunks<Form::f16>
                                                  : write_chunks<Form::bf16>;
  const dim3 grid(input.tokens, divide_up(input.width, warps * column_values(form)));
  launch(kernel, {.grid = grid, .block = dim3(warps * warp_size), .overlap = true}, stream, input, chunks);
}

}  // namespace treadle::cuda
