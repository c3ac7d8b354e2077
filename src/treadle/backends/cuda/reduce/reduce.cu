#include "treadle/backends/cuda/rank.cuh"
#include "treadle/backends/cuda/strided.cuh"

namespace treadle::cuda {
namespace {

template <class T, class Sum>
struct Total {
  __device__ void operator()(int64_t line) const {
    const Line<const T> values = x[line];
    Sum sum = 0;
    for (int64_t i = threadIdx.x; i < x.length; i += blockDim.x) sum += values[i];
    sum = block_reduce(sum, Add());
    if (threadIdx.x == 0) y[line][0] = static_cast<T>(sum);
  }

  Lines<const T> x;
  Lines<T> y;
};

/// A thread for each line, for short ones, such as a token's rows from its experts.
struct ShortTotal {
  __device__ void operator()(int64_t line) const {
    const Line<const float> values = x[line];
    double sum = 0;
#pragma unroll 8
    for (int64_t i = 0; i < x.length; ++i) sum += values[i];
    y[line] = static_cast<float>(sum);
  }

  Lines<const float> x;
  float* y;
};

template <class T, class Result, bool wants_index>
struct Best {
  __device__ void operator()(int64_t line) const {
    const Line<const T> values = x[line];
    Rank best = 0;
    for (int64_t i = threadIdx.x; i < x.length; i += blockDim.x) best = Greatest()(best, rank_of(values[i], i));
    const int32_t index = index_of(block_reduce(best, Greatest()));
    if (threadIdx.x == 0) y[line][0] = wants_index ? static_cast<Result>(index) : static_cast<Result>(values[index]);
  }

  Lines<const T> x;
  Lines<Result> y;
};

template <class Work>
void reduce(const Tensor& x, const Tensor& y, const Stream& stream) {
  launch_lines(stream, y.count(), x.size(-1), Work{decltype(Work::x)(x), decltype(Work::y)(y)});
}

template <class OfFloats, class OfIntegers>
bool add_reduction(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const Tensor x = node.inputs[0].transpose(node.get<int>(), -1);
  const Tensor y = node.outputs[0].transpose(node.get<int>(), -1);
  const auto work = x.dtype() == DType::f32 ? reduce<OfFloats> : reduce<OfIntegers>;
  kernel.add_launch([work, x, y](const Stream& stream) { work(x, y, stream); });
  return true;
}

}  // namespace

bool sum_kernel(const Node& node, Kernel& kernel) {
  constexpr int64_t longest_for_thread = 32;
  const Tensor& x = node.inputs[0];
  if (const int axis = x.axis(node.get<int>());
      is_plain(node) && x.dtype() == DType::f32 && x.size(axis) <= longest_for_thread) {
    Tensor lines = x;  // in the order of the result
    for (int i = axis; i + 1 < x.rank(); ++i) lines = lines.transpose(i, i + 1);
    kernel.add_launch([lines, y = node.outputs[0]](const Stream& stream) {
      launch_values(stream, y.count(), ShortTotal{Lines<const float>(lines), data<float>(y)});
    });
    return true;
  }
  return add_reduction<Total<float, double>, Total<int32_t, uint32_t>>(node, kernel);
}

bool max_kernel(const Node& node, Kernel& kernel) {
  return add_reduction<Best<float, float, false>, Best<int32_t, int32_t, false>>(node, kernel);
}

bool argmax_kernel(const Node& node, Kernel& kernel) {
  return add_reduction<Best<float, int32_t, true>, Best<int32_t, int32_t, true>>(node, kernel);
}

}  // namespace treadle::cuda
