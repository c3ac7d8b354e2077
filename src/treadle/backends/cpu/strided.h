// How the kernels of primitives walk tensors of any strides.
#pragma once

#include <array>
#include <cmath>
#include <functional>
#include <string_view>
#include <type_traits>
#include <vector>

#include "treadle/backends/cpu/kernel.h"

namespace treadle::cpu {

/// Values at an even distance.
template <class T>
struct Line {
  T* data;
  int64_t step;

  T& operator[](int64_t index) const { return data[index * step]; }
};

/// A tensor's lines run along its last dimension, and are numbered in row-major order.
int64_t line_count(const Tensor& tensor);
std::byte* line_start(const Tensor& tensor, int64_t index);

template <class T>
Line<T> line(const Tensor& tensor, int64_t index) {
  return {reinterpret_cast<T*>(line_start(tensor, index)), tensor.strides().back()};
}

/// Adds a phase over the lines of `tensor`, in which a value takes about `cost` simple operations.
void add_lines(Kernel& kernel, const Tensor& tensor, int64_t cost, std::function<void(int64_t index)> work);

/// `count` corresponding values of each operand.
struct Run {
  static constexpr size_t most_operands = 4;

  int64_t count = 0;
  std::array<std::byte*, most_operands> starts{};
  std::array<int64_t, most_operands> steps{};  // values

  template <class T>
  Line<T> operand(size_t index) const {
    return {reinterpret_cast<T*>(starts[index]), steps[index]};
  }
};

/// Adds a phase over the values of the first operand, to whose shape the others broadcast. None is in a block format.
void add_elementwise(Kernel& kernel, std::vector<Tensor> operands, int64_t cost, std::function<void(const Run&)> work);

/// Whether no input is in a private layout.
bool is_plain(const Node& node);

/// Returns `index`, which must be from 0 to size - 1.
int64_t checked_index(std::string_view op, int32_t index, int64_t size);

/// Calls `visit` with a value of the C++ type of `dtype`, which is f32, f64, i32 or i64.
template <class Visit>
auto with_number_type(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::f32: return visit(float{});
    case DType::f64: return visit(double{});
    case DType::i64: return visit(int64_t{});
    default: return visit(int32_t{});
  }
}

/// Holds a sum of `T`s. That of integers wraps around when it is narrowed.
template <class T>
using Sum =
    std::conditional_t<std::is_floating_point_v<T>, double, std::conditional_t<sizeof(T) == 8, __int128, int64_t>>;

/// a > b, with NaN above every number.
template <class T>
bool ranks_above(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(a)) return !std::isnan(b);
  }
  return a > b;
}

}  // namespace treadle::cpu
