#include <algorithm>

#include "treadle/backends/cpu/strided.h"

namespace treadle::cpu {
namespace {

template <class T>
void take_line(const Tensor& x, const Tensor& indices, const Tensor& y, int64_t index) {
  const Line<T> values = line<T>(x, index);
  const Line<int32_t> places = line<int32_t>(indices, index);
  const Line<T> taken = line<T>(y, index);
  const int64_t size = x.size(-1);
  const int64_t count = y.size(-1);
  for (int64_t i = 0; i < count; ++i) taken[i] = values[checked_index("take_along", places[i], size)];
}

}  // namespace

bool take_kernel(const Node& node, Kernel& kernel) {
  const Tensor& x = node.inputs[0];
  const Tensor& indices = node.inputs[1];
  if (!is_plain(node) || !is_dense(indices) || !(is_dense(x) || is_dense(x.slice(0, 0, 1)))) return false;
  const int64_t row_bytes = x.bytes() / std::max<int64_t>(x.size(0), 1);
  const int64_t step = byte_size(x.dtype(), x.strides()[0]);
  kernel.add_loop(indices.count(), row_bytes / 16, [x, indices, y = node.outputs[0], row_bytes, step](Range range) {
    for (int64_t i = range.begin; i < range.end; ++i) {
      const int64_t row = checked_index("take", data<int32_t>(indices)[i], x.size(0));
      std::copy_n(x.host_data() + row * step, row_bytes, y.host_data() + i * row_bytes);
    }
  });
  return true;
}

bool take_along_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const Tensor& y = node.outputs[0];
  const auto work = with_number_type(y.dtype(), []<class T>(T) { return &take_line<T>; });
  add_lines(kernel, y, 4,
            [work, x = node.inputs[0], indices = node.inputs[1], y](int64_t index) { work(x, indices, y, index); });
  return true;
}

}  // namespace treadle::cpu
