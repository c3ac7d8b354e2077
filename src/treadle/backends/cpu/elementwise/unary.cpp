#include <cmath>

#include "treadle/backends/cpu/strided.h"
#include "treadle/ops/elementwise/unary.h"

namespace treadle::cpu {
namespace {

using Function = float (*)(float);

Function function_of(Unary unary) {
  switch (unary) {
    case Unary::exp: return [](float x) { return std::exp(x); };
    case Unary::log: return [](float x) { return std::log(x); };
    case Unary::sqrt: return [](float x) { return std::sqrt(x); };
    case Unary::tanh: return [](float x) { return std::tanh(x); };
    case Unary::erf: return [](float x) { return std::erf(x); };
    case Unary::sin: return [](float x) { return std::sin(x); };
    case Unary::cos: return [](float x) { return std::cos(x); };
  }
  return nullptr;
}

}  // namespace

bool unary_kernel(const Node& node, Kernel& kernel) {
  const Function function = function_of(node.get<Unary>());
  if (function == nullptr || !is_plain(node)) return false;
  add_elementwise(kernel, {node.outputs[0], node.inputs[0]}, 16, [function](const Run& run) {
    const Line<float> y = run.operand<float>(0);
    const Line<float> x = run.operand<float>(1);
    for (int64_t i = 0; i < run.count; ++i) y[i] = function(x[i]);
  });
  return true;
}

}  // namespace treadle::cpu
