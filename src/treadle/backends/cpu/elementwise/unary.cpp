#include <cmath>

#include "treadle/backends/cpu/strided.h"
#include "treadle/ops/elementwise/unary.h"

namespace treadle::cpu {
namespace {

template <class T>
using Function = T (*)(T);

template <class T>
Function<T> function_of(Unary unary) {
  switch (unary) {
    case Unary::exp: return [](T x) { return std::exp(x); };
    case Unary::log: return [](T x) { return std::log(x); };
    case Unary::sqrt: return [](T x) { return std::sqrt(x); };
    case Unary::tanh: return [](T x) { return std::tanh(x); };
    case Unary::erf: return [](T x) { return std::erf(x); };
    case Unary::sin: return [](T x) { return std::sin(x); };
    case Unary::cos: return [](T x) { return std::cos(x); };
  }
  return nullptr;
}

template <class T>
bool add_function(const Node& node, Kernel& kernel) {
  const Function<T> function = function_of<T>(node.get<Unary>());
  if (function == nullptr || node.inputs[0].dtype() != dtype_of<T>() || !is_plain(node)) return false;
  add_elementwise(kernel, {node.outputs[0], node.inputs[0]}, 16, [function](const Run& run) {
    const Line<T> y = run.operand<T>(0);
    const Line<T> x = run.operand<T>(1);
    for (int64_t i = 0; i < run.count; ++i) y[i] = function(x[i]);
  });
  return true;
}

}  // namespace

bool unary_kernel(const Node& node, Kernel& kernel) {
  return add_function<float>(node, kernel) || add_function<double>(node, kernel);
}

}  // namespace treadle::cpu
