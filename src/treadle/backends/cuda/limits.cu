#include <algorithm>
#include <functional>

#include "treadle/backends/cuda/handles.h"
#include "treadle/backends/cuda/launch.cuh"
#include "treadle/backends/cuda/limits.h"
#include "treadle/backends/cuda/ptx.cuh"
#include "treadle/backends/cuda/warp.cuh"

namespace treadle::cuda {
namespace {

constexpr int threads = 256;
constexpr int chains = 8;  // independent of each other, so that none waits

// Each kernel writes a result that never occurs, so that the compiler keeps its work.

__global__ void read_memory(uint4* memory) {
  uint32_t bits = 0;
#pragma unroll
  for (int i = 0; i < chains; ++i) {
    const uint4 value = ptx::load_streaming(memory + (size_t{blockIdx.x} * chains + i) * threads + threadIdx.x);
    bits |= value.x | value.y | value.z | value.w;
  }
  if (bits != 0) memory->x = bits;
}

__global__ void multiply_floats(int rounds, float* memory) {
  const float factor = memory[threadIdx.x];
  float sums[chains];
  for (int i = 0; i < chains; ++i) sums[i] = memory[i];
#pragma unroll 16
  for (int round = 0; round < rounds; ++round) {
    for (float& sum : sums) sum = fmaf(sum, factor, factor);
  }
  for (const float sum : sums) {
    if (sum != 0) *memory = sum;
  }
}

template <class Sum, void (*multiply)(Sum (&)[4], const uint32_t (&)[4], uint32_t, uint32_t)>
__global__ void multiply_tiles(int rounds, uint32_t* memory) {
  const uint32_t a[4] = {memory[threadIdx.x], memory[1], memory[2], memory[3]};
  uint32_t b[chains];
  for (int i = 0; i < chains; ++i) b[i] = memory[4 + i];
  Sum sums[chains][4] = {};
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int i = 0; i < chains; ++i) multiply(sums[i], a, b[i], b[i]);
  }
  for (const auto& tile : sums) {
    if (tile[0] + tile[1] + tile[2] + tile[3] != 0) *memory = 1;
  }
}

/// `amount` for each second of the quickest of five runs.
double best_rate(const Stream& stream, double amount, const std::function<void()>& work) {
  const Event start = make_event(cudaEventDefault);
  const Event end = make_event(cudaEventDefault);
  double best = 0;
  for (int run = 0; run < 5; ++run) {
    work();  // keeps the device busy while the timed one is queued
    check(cudaEventRecord(start.get(), stream.handle), "time its work");
    work();
    check(cudaEventRecord(end.get(), stream.handle), "time its work");
    check(cudaEventSynchronize(end.get()), "finish its work");
    best = std::max(best, amount / milliseconds_between(start, end) * 1000);
  }
  return best;
}

}  // namespace

DeviceLimits measure_limits(Device& device) {
  constexpr uint64_t block_bytes = threads * chains * sizeof(uint4);
  const uint64_t bytes = std::min<uint64_t>(uint64_t{32} * device.properties().l2_bytes, device.free_memory() / 2);
  const auto blocks = static_cast<unsigned>(std::max<uint64_t>(bytes / block_bytes, 1));
  const Tensor zeros = Tensor::zeros({{static_cast<int64_t>(blocks * block_bytes)}, DType::u8}, device);
  const Stream& stream = device.stream();

  DeviceLimits limits;
  limits.bytes_per_s = best_rate(stream, static_cast<double>(zeros.bytes()), [&] {
    launch(read_memory, {.grid = blocks, .block = threads}, stream, data<uint4>(zeros));
  });

  constexpr int rounds = 4096;
  const LaunchShape shape = {.grid = 8U * device.properties().multiprocessors, .block = threads};
  const auto add = [&](const char* name, int products_per_warp, auto kernel, auto* memory) {
    const double operations = 2.0 * products_per_warp * chains * rounds * shape.grid.x * threads / warp_size;
    limits.arithmetic.push_back(
        {name, best_rate(stream, operations, [&] { launch(kernel, shape, stream, rounds, memory); })});
  };
  add("f32", warp_size, multiply_floats, data<float>(zeros));
  add("f16", 16 * 8 * 16, multiply_tiles<float, ptx::mma_f16>, data<uint32_t>(zeros));
  add("int8", 16 * 8 * 32, multiply_tiles<int, ptx::mma_s8>, data<uint32_t>(zeros));
  return limits;
}

}  // namespace treadle::cuda
