#include <algorithm>

#include "treadle/backends/cpu/strided.h"
#include "treadle/base/format.h"
#include "treadle/ops/elementwise/binary.h"

namespace treadle::cpu {
namespace {

using Loop = void (*)(const Run&);

template <class T, class Result, class Function>
void loop(const Run& run) {
  const Line<Result> y = run.operand<Result>(0);
  const Line<T> a = run.operand<T>(1);
  const Line<T> b = run.operand<T>(2);
  int64_t i = 0;
  if (y.step == 1 && a.step == 1 && b.step == 1) {
    // A fixed count, stored only when whole, is what the compiler turns into vector code.
    constexpr int lanes = 8;
    for (; i + lanes <= run.count; i += lanes) {
      Result results[lanes];
      for (int j = 0; j < lanes; ++j) results[j] = static_cast<Result>(Function()(a.data[i + j], b.data[i + j]));
      std::copy_n(results, lanes, y.data + i);
    }
  }
  for (; i < run.count; ++i) y[i] = static_cast<Result>(Function()(a[i], b[i]));
}

struct Maximum {
  template <class T>
  T operator()(T a, T b) const {
    return ranks_above(b, a) ? b : a;
  }
};

struct Minimum {
  float operator()(float a, float b) const { return b < a || std::isnan(b) ? b : a; }
  int32_t operator()(int32_t a, int32_t b) const { return std::min(a, b); }
};

struct FloorDivide {
  int64_t operator()(int64_t a, int64_t b) const {
    if (b == 0) fail(ErrorKind::numeric, "The integer {} is divided by zero.", a);
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  }
};

struct Remainder {
  int64_t operator()(int64_t a, int64_t b) const { return a - b * FloorDivide()(a, b); }
};

/// Arithmetic is done in `Wide`, where integers cannot overflow.
template <class T, class Wide>
Loop loop_for(Binary function) {
  switch (function) {
    case Binary::add: return loop<T, T, std::plus<Wide>>;
    case Binary::subtract: return loop<T, T, std::minus<Wide>>;
    case Binary::multiply: return loop<T, T, std::multiplies<Wide>>;
    case Binary::maximum: return loop<T, T, Maximum>;
    case Binary::minimum: return loop<T, T, Minimum>;
    case Binary::divide: return loop<float, float, std::divides<>>;
    case Binary::floor_divide: return loop<int32_t, int32_t, FloorDivide>;
    case Binary::remainder: return loop<int32_t, int32_t, Remainder>;
    case Binary::equal: return loop<T, uint8_t, std::equal_to<>>;
    case Binary::less: return loop<T, uint8_t, std::less<>>;
    case Binary::less_equal: return loop<T, uint8_t, std::less_equal<>>;
    case Binary::logical_and: return loop<uint8_t, uint8_t, std::logical_and<>>;
    case Binary::logical_or: return loop<uint8_t, uint8_t, std::logical_or<>>;
  }
  return nullptr;
}

}  // namespace

bool binary_kernel(const Node& node, Kernel& kernel) {
  const auto function = node.get<Binary>();
  const Loop work =
      node.inputs[0].dtype() == DType::i32 ? loop_for<int32_t, int64_t>(function) : loop_for<float, float>(function);
  if (work == nullptr || !is_plain(node)) return false;
  add_elementwise(kernel, {node.outputs[0], node.inputs[0], node.inputs[1]}, 1, work);
  return true;
}

}  // namespace treadle::cpu
