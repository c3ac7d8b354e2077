#include "treadle/backends/cpu/strided.h"

namespace treadle::cpu {
namespace {

template <class T>
T sum_of(Line<T> x, int64_t count) {
  Sum<T> total = 0;
  for (int64_t i = 0; i < count; ++i) total += x[i];
  return static_cast<T>(total);
}

template <class T>
int32_t argmax_of(Line<T> x, int64_t count) {
  int32_t best = 0;
  for (int32_t i = 1; i < count; ++i) {
    if (ranks_above(x[i], x[best])) best = i;
  }
  return best;
}

template <class T>
T max_of(Line<T> x, int64_t count) {
  return x[argmax_of(x, count)];
}

template <class T, class Result>
bool add_reduction(const Node& node, Kernel& kernel, Result (*reduce)(Line<T>, int64_t)) {
  if (!is_plain(node)) return false;
  const Tensor x = node.inputs[0].transpose(node.get<int>(), -1);
  const Tensor y = node.outputs[0].transpose(node.get<int>(), -1);
  add_lines(kernel, x, 2, [x, y, reduce](int64_t i) { line<Result>(y, i)[0] = reduce(line<T>(x, i), x.size(-1)); });
  return true;
}

}  // namespace

bool sum_kernel(const Node& node, Kernel& kernel) {
  return with_number_type(node.inputs[0].dtype(), [&]<class T>(T) { return add_reduction(node, kernel, sum_of<T>); });
}

bool max_kernel(const Node& node, Kernel& kernel) {
  return with_number_type(node.inputs[0].dtype(), [&]<class T>(T) { return add_reduction(node, kernel, max_of<T>); });
}

bool argmax_kernel(const Node& node, Kernel& kernel) {
  return with_number_type(node.inputs[0].dtype(),
                          [&]<class T>(T) { return add_reduction(node, kernel, argmax_of<T>); });
}

}  // namespace treadle::cpu
