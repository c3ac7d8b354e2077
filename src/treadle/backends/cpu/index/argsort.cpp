#include <algorithm>
#include <numeric>

#include "treadle/backends/cpu/strided.h"
#include "treadle/ops/index/argsort.h"

namespace treadle::cpu {
namespace {

template <class T>
void sort_line(const Tensor& x, const Tensor& y, SortOrder order, int64_t index) {
  const Line<T> values = line<T>(x, index);
  const std::span indices(line<int32_t>(y, index).data, y.size(-1));
  std::iota(indices.begin(), indices.end(), 0);
  // Ties go by index: std::stable_sort would allocate.
  std::sort(indices.begin(), indices.end(), [values, order](int32_t a, int32_t b) {
    if (ranks_above(values[a], values[b])) return order == SortOrder::descending;
    if (ranks_above(values[b], values[a])) return order == SortOrder::ascending;
    return a < b;
  });
}

}  // namespace

bool argsort_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const Tensor& x = node.inputs[0];
  const auto work = with_number_type(x.dtype(), []<class T>(T) { return &sort_line<T>; });
  add_lines(kernel, x, 64,
            [work, x, y = node.outputs[0], order = node.get<SortOrder>()](int64_t index) { work(x, y, order, index); });
  return true;
}

}  // namespace treadle::cpu
