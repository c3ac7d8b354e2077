#include "treadle/backends/cpu/strided.h"

namespace treadle::cpu {
namespace {

template <class T>
void sum_line(const Tensor& x, const Tensor& y, int64_t index) {
  const Line<T> values = line<T>(x, index);
  const Line<T> sums = line<T>(y, index);
  const int64_t count = x.size(-1);
  Sum<T> total = 0;
  for (int64_t i = 0; i < count; ++i) {
    total += values[i];
    sums[i] = static_cast<T>(total);
  }
}

}  // namespace

bool cumsum_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const Tensor& x = node.inputs[0];
  const auto work = with_number_type(x.dtype(), []<class T>(T) { return &sum_line<T>; });
  add_lines(kernel, x, 2, [work, x, y = node.outputs[0]](int64_t index) { work(x, y, index); });
  return true;
}

}  // namespace treadle::cpu
