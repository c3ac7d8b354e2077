#include "treadle/backends/cuda/strided.cuh"

namespace treadle::cuda {
namespace {

template <class T, class Sum>
struct RunningTotals {
  __device__ void operator()(int64_t line) const {
    const Line<const T> values = x[line];
    Sum before = 0;
    for (int64_t start = 0; start < x.length; start += blockDim.x) {
      const int64_t i = start + threadIdx.x;
      const RunningSum<Sum> sums = block_running_sum(i < x.length ? static_cast<Sum>(values[i]) : Sum{});
      if (i < x.length) y[line * x.length + i] = static_cast<T>(before + sums.through);
      before += sums.total;
    }
  }

  Lines<const T> x;
  T* y;
};

template <class T, class Sum>
void add_up(const Tensor& x, const Tensor& y, const Stream& stream) {
  launch_lines(stream, line_count(x), x.size(-1), RunningTotals<T, Sum>{Lines<const T>(x), data<T>(y)});
}

}  // namespace

bool cumsum_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const auto work = node.inputs[0].dtype() == DType::f32 ? add_up<float, double> : add_up<int32_t, uint32_t>;
  kernel.add_launch([work, node](const Stream& stream) { work(node.inputs[0], node.outputs[0], stream); });
  return true;
}

}  // namespace treadle::cuda
