#include "treadle/backends/cpu/strided.h"

namespace treadle::cpu {
namespace {

template <class T>
void choose(const Run& run) {
  const Line<T> y = run.operand<T>(0);
  const Line<uint8_t> condition = run.operand<uint8_t>(1);
  const Line<T> a = run.operand<T>(2);
  const Line<T> b = run.operand<T>(3);
  for (int64_t i = 0; i < run.count; ++i) y[i] = condition[i] != 0 ? a[i] : b[i];
}

}  // namespace

bool where_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const Tensor& y = node.outputs[0];
  add_elementwise(kernel, {y, node.inputs[0], node.inputs[1], node.inputs[2]}, 2,
                  with_number_type(y.dtype(), []<class T>(T) { return &choose<T>; }));
  return true;
}

}  // namespace treadle::cpu
