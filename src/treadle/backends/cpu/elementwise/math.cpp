#include <cmath>

#include "treadle/backends/cpu/strided.h"
#include "treadle/base/format.h"
#include "treadle/ops/elementwise/math.h"

namespace treadle::cpu {
namespace {

/// A function of one value ignores the second.
using Function = double (*)(double, double);

Function function_of(Math math) {
  switch (math) {
    case Math::abs: return [](double x, double) { return std::abs(x); };
    case Math::floor: return [](double x, double) { return std::floor(x); };
    case Math::ceil: return [](double x, double) { return std::ceil(x); };
    case Math::round: return [](double x, double) { return std::nearbyint(x); };
    case Math::trunc: return [](double x, double) { return std::trunc(x); };
    case Math::expm1: return [](double x, double) { return std::expm1(x); };
    case Math::log1p: return [](double x, double) { return std::log1p(x); };
    case Math::log2: return [](double x, double) { return std::log2(x); };
    case Math::log10: return [](double x, double) { return std::log10(x); };
    case Math::tan: return [](double x, double) { return std::tan(x); };
    case Math::asin: return [](double x, double) { return std::asin(x); };
    case Math::acos: return [](double x, double) { return std::acos(x); };
    case Math::atan: return [](double x, double) { return std::atan(x); };
    case Math::sinh: return [](double x, double) { return std::sinh(x); };
    case Math::cosh: return [](double x, double) { return std::cosh(x); };
    case Math::power: return [](double a, double b) { return std::pow(a, b); };
    case Math::atan2: return [](double a, double b) { return std::atan2(a, b); };
    case Math::hypot: return [](double a, double b) { return std::hypot(a, b); };
  }
  return nullptr;
}

int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0) {
    fail(ErrorKind::numeric, "power: the integer {} has no integer power {}. Cast it to a float.", base, exponent);
  }
  uint64_t result = 1;  // unsigned, so that it wraps around
  for (auto square = static_cast<uint64_t>(base); exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 == 1) result *= square;
  }
  return static_cast<int64_t>(result);
}

template <class T, class Wide>
bool add_function(const Node& node, Kernel& kernel, Wide (*function)(Wide, Wide)) {
  if (node.outputs[0].dtype() != dtype_of<T>() || function == nullptr || !is_plain(node)) return false;
  add_elementwise(kernel, {node.outputs[0], node.inputs.front(), node.inputs.back()}, 16, [function](const Run& run) {
    const Line<T> y = run.operand<T>(0);
    const Line<T> a = run.operand<T>(1);
    const Line<T> b = run.operand<T>(2);
    for (int64_t i = 0; i < run.count; ++i) y[i] = static_cast<T>(function(a[i], b[i]));
  });
  return true;
}

}  // namespace

bool math_kernel(const Node& node, Kernel& kernel) {
  const Function function = function_of(node.get<Math>());
  return add_function<float>(node, kernel, function) || add_function<double>(node, kernel, function) ||
         add_function<int64_t>(node, kernel, integer_power);
}

}  // namespace treadle::cpu
