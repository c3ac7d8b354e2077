#include "treadle/backends/cuda/strided.cuh"
#include "treadle/ops/elementwise/binary.h"

namespace treadle::cuda {
namespace {

__device__ float calculate(Binary function, float a, float b, const Fault& /*fault*/) {
  switch (function) {
    case Binary::add: return a + b;
    case Binary::subtract: return a - b;
    case Binary::multiply: return a * b;
    case Binary::maximum: return b > a || b != b ? b : a;
    case Binary::minimum: return b < a || b != b ? b : a;
    default: return a / b;
  }
}

/// In 64 bits, where nothing overflows.
__device__ int64_t calculate(Binary function, int64_t a, int64_t b, const Fault& fault) {
  switch (function) {
    case Binary::add: return a + b;
    case Binary::subtract: return a - b;
    case Binary::multiply: return a * b;
    case Binary::maximum: return b > a ? b : a;
    case Binary::minimum: return b < a ? b : a;
    default: break;
  }
  if (b == 0) {
    report(fault, a);
    return 0;
  }
  const int64_t quotient = a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  return function == Binary::floor_divide ? quotient : a - b * quotient;
}

template <class T, class Wide>
struct Arithmetic {
  __device__ void operator()(int64_t i) const {
    y[i] = static_cast<T>(calculate(function, Wide{a[i]}, Wide{b[i]}, fault));
  }

  Binary function;
  Values<const T> a;
  Values<const T> b;
  T* y;
  Fault fault;
};

template <class T>
struct Test {
  __device__ bool holds(T left, T right) const {
    switch (function) {
      case Binary::equal: return left == right;
      case Binary::less: return left < right;
      case Binary::less_equal: return left <= right;
      case Binary::logical_and: return left != 0 && right != 0;
      default: return left != 0 || right != 0;
    }
  }
  __device__ void operator()(int64_t i) const { y[i] = holds(a[i], b[i]) ? 1 : 0; }

  Binary function;
  Values<const T> a;
  Values<const T> b;
  uint8_t* y;
};

template <class Work, class Result, class... Rest>
bool add_work(const Node& node, Kernel& kernel, Rest... rest) {
  kernel.add_launch([=](const Stream& stream) {
    const Tensor& y = node.outputs[0];
    launch_values(
        stream, y.count(),
        Work{node.get<Binary>(), {node.inputs[0], y.shape()}, {node.inputs[1], y.shape()}, data<Result>(y), rest...});
  });
  return true;
}

}  // namespace

bool binary_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const DType dtype = node.inputs[0].dtype();
  if (node.outputs[0].dtype() == DType::boolean) {
    if (dtype == DType::f32) return add_work<Test<float>, uint8_t>(node, kernel);
    if (dtype == DType::i32) return add_work<Test<int32_t>, uint8_t>(node, kernel);
    return add_work<Test<uint8_t>, uint8_t>(node, kernel);
  }
  const Fault fault = kernel.fault("The integer {0} is divided by zero.");
  if (dtype == DType::f32) return add_work<Arithmetic<float, float>, float>(node, kernel, fault);
  return add_work<Arithmetic<int32_t, int64_t>, int32_t>(node, kernel, fault);
}

}  // namespace treadle::cuda
