#include "treadle/backends/cpu/strided.h"
#include "treadle/ops/elementwise/binary.h"

namespace treadle::cpu {
namespace {

template <class T>
T combined(Binary function, T total, T value) {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;  // in which integers wrap around
  if (function == Binary::multiply) return static_cast<T>(static_cast<Wide>(total) * static_cast<Wide>(value));
  return std::isnan(value) || (function == Binary::maximum ? value > total : value < total) ? value : total;
}

template <class T>
void combine_line(Binary function, const Tensor& x, const Tensor& y, int64_t index) {
  const Line<T> values = line<T>(x, index);
  const Line<T> totals = line<T>(y, index);
  const int64_t count = x.size(-1);
  for (int64_t i = 0; i < count; ++i) totals[i] = i == 0 ? values[0] : combined(function, totals[i - 1], values[i]);
}

}  // namespace

bool cumulative_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const Tensor& x = node.inputs[0];
  const auto work = with_number_type(x.dtype(), []<class T>(T) { return &combine_line<T>; });
  add_lines(kernel, x, 4, [work, function = node.get<Binary>(), x, y = node.outputs[0]](int64_t index) {
    work(function, x, y, index);
  });
  return true;
}

}  // namespace treadle::cpu
