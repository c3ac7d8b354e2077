// The op "norm_gradient". A warp takes a row. For the weight and the bias, a block then goes over its warps' rows
// again, while the caches hold them, and keeps sums of its own, which a second kernel adds in order.
#include "treadle/ops/reduce/norm_gradient.h"

#include <algorithm>

#include "treadle/backends/cuda/strided.cuh"

namespace treadle::cuda {
namespace {

constexpr int warps = 8;
constexpr int threads = warps * warp_size;

struct NormProblem {
  NormAttributes norm;
  int64_t rows;
  int width;
  const float* x;
  const float* weight;
  const float* given;
  float* of_x;
  float* parts;  // [blocks, 2, width], or null
};

/// Returns the row's mean, and the inverse of its deviation.
__device__ float2 differentiate_row(const NormProblem& problem, int64_t row) {
  const int lane = static_cast<int>(threadIdx.x % warp_size);
  const int width = problem.width;
  const float* __restrict__ x = problem.x + row * width;
  const float* __restrict__ given = problem.given + row * width;
  const float* __restrict__ weight = problem.weight;
  float* __restrict__ of_x = problem.of_x + row * width;
  const auto average = [&](float sum) { return warp_sum(sum) / static_cast<float>(width); };
  float mean = 0;
  float drift = 0;
  if (problem.norm.centered) {
#pragma unroll 8
    for (int i = lane; i < width; i += warp_size) {
      mean += x[i];
      drift += given[i] * weight[i];
    }
    mean = average(mean);
    drift = average(drift);
  }
  float squares = 0;
  float agreement = 0;
#pragma unroll 8
  for (int i = lane; i < width; i += warp_size) {
    const float centered = x[i] - mean;
    squares += centered * centered;
    agreement += centered * given[i] * weight[i];
  }
  const float inverse = 1 / sqrtf(average(squares) + problem.norm.epsilon);
  const float pull = average(agreement) * inverse * inverse;
#pragma unroll 8
  for (int i = lane; i < width; i += warp_size)
    of_x[i] = (given[i] * weight[i] - drift - (x[i] - mean) * pull) * inverse;
  return make_float2(mean, inverse);
}

__global__ void __launch_bounds__(threads) differentiate_norm(const __grid_constant__ NormProblem problem) {
  __shared__ float2 of_rows[warps];
  follow_previous_kernel();
  const int warp = static_cast<int>(threadIdx.x / warp_size);
  const int64_t begin = int64_t{blockIdx.x} * warps;
  for (int64_t first = begin; first < problem.rows; first += int64_t{gridDim.x} * warps) {
    const float2 own = first + warp < problem.rows ? differentiate_row(problem, first + warp) : make_float2(0, 0);
    if (problem.parts == nullptr) continue;
    __syncthreads();
    if (threadIdx.x % warp_size == 0) of_rows[warp] = own;
    __syncthreads();
    float* part = problem.parts + int64_t{blockIdx.x} * 2 * problem.width;
    for (int i = static_cast<int>(threadIdx.x); i < problem.width; i += threads) {
      float of_weight = first == begin ? 0 : part[i];
      float of_bias = first == begin ? 0 : part[problem.width + i];
#pragma unroll
      for (int row = 0; row < warps; ++row) {
        if (first + row >= problem.rows) continue;
        const int64_t at = (first + row) * problem.width + i;
        of_weight += problem.given[at] * (problem.x[at] - of_rows[row].x) * of_rows[row].y;
        of_bias += problem.given[at];
      }
      part[i] = of_weight;
      part[problem.width + i] = of_bias;
    }
  }
}

/// A warp for each value of the two gradients.
struct AddBlocks {
  __device__ void operator()(int64_t thread) const {
    const int64_t i = thread / warp_size;
    float sum = 0;
    for (int64_t block = thread % warp_size; block < blocks; block += warp_size) sum += parts[block * 2 * width + i];
    sum = warp_sum(sum);
    if (thread % warp_size == 0) (i < width ? of_weight[i] : of_bias[i - width]) = sum;
  }

  const float* parts;
  int64_t blocks;
  int64_t width;
  float* of_weight;
  float* of_bias;
};

}  // namespace

bool norm_gradient_kernel(const Node& node, Kernel& kernel) {
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  const auto attributes = node.get<NormGradientAttributes>();
  const int64_t width = node.inputs[0].size(-1);
  if (width == 0) return true;
  const int64_t rows = node.inputs[0].count() / width;
  const int64_t blocks =
      std::min<int64_t>(divide_up<int64_t>(rows, warps), 4 * int64_t{kernel.properties().multiprocessors});
  const Tensor parts = attributes.parameters ? kernel.add_workspace(blocks * 2 * width * 4) : Tensor();
  kernel.add_launch([=, in = node.inputs, out = node.outputs](const Stream& stream) {
    launch(differentiate_norm, {.grid = static_cast<unsigned>(blocks), .block = threads, .overlap = true}, stream,
           NormProblem{attributes.norm, rows, static_cast<int>(width), data<float>(in[0]), data<float>(in[1]),
                       data<float>(in[2]), data<float>(out[0]), data<float>(parts)});
    if (!attributes.parameters) return;
    launch_values(stream, 2 * width * warp_size,
                  AddBlocks{data<float>(parts), blocks, width, data<float>(out[1]), data<float>(out[2])});
  });
  return true;
}

}  // namespace treadle::cuda
