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
  template <class T>
  T operator()(T a, T b) const {
    return b < a || std::isnan(b) ? b : a;
  }
};

struct Remainder {
  template <class T>
  T operator()(T a, T b) const {
    T rest;
    if constexpr (std::is_floating_point_v<T>) {
      rest = std::fmod(a, b);
      if (rest == 0) return std::copysign(T{}, b);
    } else {
      if (b == 0) fail(ErrorKind::numeric, "The integer {} is divided by zero.", a);
      rest = b == -1 ? 0 : a % b;  // the least integer over -1 would trap
    }
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  }
};

struct FloorDivide {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (std::is_floating_point_v<T>) {
      if (b == 0) return a / b;
      const T rest = std::fmod(a, b);  // exact, whereas a / b could round up to a whole number
      return std::round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
    } else {
      if (b == -1) return static_cast<T>(-static_cast<uint64_t>(a));
      return Remainder()(a, b) != 0 && (a < 0) != (b < 0) ? a / b - 1 : a / b;
    }
  }
};

/// Arithmetic is done in `Wide`, where integers wrap around.
template <class T, class Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>>
Loop loop_for(Binary function) {
  switch (function) {
    case Binary::add: return loop<T, T, std::plus<Wide>>;
    case Binary::subtract: return loop<T, T, std::minus<Wide>>;
    case Binary::multiply: return loop<T, T, std::multiplies<Wide>>;
    case Binary::maximum: return loop<T, T, Maximum>;
    case Binary::minimum: return loop<T, T, Minimum>;
    case Binary::divide:
      return std::is_same_v<T, float> ? loop<float, float, std::divides<>> : loop<double, double, std::divides<>>;
    case Binary::floor_divide: return loop<T, T, FloorDivide>;
    case Binary::remainder: return loop<T, T, Remainder>;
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
  const Loop work = with_number_type(node.inputs[0].dtype(), [&]<class T>(T) { return loop_for<T>(function); });
  if (work == nullptr || !is_plain(node)) return false;
  add_elementwise(kernel, {node.outputs[0], node.inputs[0], node.inputs[1]}, 1, work);
  return true;
}

}  // namespace treadle::cpu
