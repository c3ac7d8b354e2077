// The ops of an optimizer's step: "accumulate", "sum_of_squares" and "adamw_step".
#include <algorithm>

#include "treadle/backends/cuda/strided.cuh"
#include "treadle/ops/training/adamw_step.h"

namespace treadle::cuda {
namespace {

struct Accumulation {
  __device__ void operator()(int64_t i) const { sum[i] = values != nullptr ? sum[i] + values[i] : 0; }

  float* sum;
  const float* values;
};

/// A block for each run of values. A second launch adds up the runs' sums, which it does not square.
struct RunOfSquares {
  __device__ void operator()(int64_t run) const {
    const int64_t end = min(count, (run + 1) * length);
    float sum = 0;
#pragma unroll 4
    for (int64_t i = run * length + threadIdx.x; i < end; i += blockDim.x) sum += squares ? x[i] * x[i] : x[i];
    sum = block_reduce(sum, Add());
    if (threadIdx.x == 0) out[run] = sum;
  }

  const float* x;
  int64_t count;
  int64_t length;
  bool squares;
  float* out;
};

struct AdamWStep {
  __device__ void operator()(int64_t i) const {
    const float scaled = gradient[i] * rates[1];
    const float mean = beta1 * first[i] + rest1 * scaled;
    const float square = beta2 * second[i] + rest2 * scaled * scaled;
    const float value = values[i];
    values[i] = value - rates[0] * (mean / rates[2] / (sqrtf(square / rates[3]) + epsilon) + weight_decay * value);
    first[i] = mean;
    second[i] = square;
  }

  float* values;
  float* first;
  float* second;
  const float* gradient;
  const float* rates;
  float beta1;
  float rest1;  // 1 - beta1, which is subtracted as f64
  float beta2;
  float rest2;
  float epsilon;
  float weight_decay;
};

}  // namespace

bool accumulate_kernel(const Node& node, Kernel& kernel) {
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  kernel.add_launch([in = node.inputs](const Stream& stream) {
    launch_values(stream, in[0].count(), Accumulation{data<float>(in[0]), data<float>(in[1])});
  });
  return true;
}

bool sum_of_squares_kernel(const Node& node, Kernel& kernel) {
  constexpr int64_t length = 16384;
  const Tensor& x = node.inputs[0];
  if (!is_dense(x)) return false;
  const int64_t runs = std::max<int64_t>(divide_up(x.count(), length), 1);
  const Tensor& out = node.outputs[0];
  const Tensor parts = runs > 1 ? kernel.add_workspace(runs * int64_t{sizeof(float)}) : out;
  kernel.add_launch([=](const Stream& stream) {
    launch_lines(stream, runs, std::min(x.count(), length),
                 RunOfSquares{data<float>(x), x.count(), length, true, data<float>(parts)});
    if (runs > 1) launch_lines(stream, 1, runs, RunOfSquares{data<float>(parts), runs, runs, false, data<float>(out)});
  });
  return true;
}

bool adamw_step_kernel(const Node& node, Kernel& kernel) {
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  kernel.add_launch([in = node.inputs, options = node.get<AdamWAttributes>()](const Stream& stream) {
    const auto narrow = [](double value) { return static_cast<float>(value); };
    launch_values(stream, in[0].count(),
                  AdamWStep{data<float>(in[0]), data<float>(in[1]), data<float>(in[2]), data<float>(in[3]),
                            data<float>(in[4]), narrow(options.beta1), narrow(1 - options.beta1), narrow(options.beta2),
                            narrow(1 - options.beta2), narrow(options.epsilon), narrow(options.weight_decay)});
  });
  return true;
}

}  // namespace treadle::cuda
