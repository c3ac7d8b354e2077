// Tables as estimators read them, and the way from plain vectors to tensors and back.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "treadle/core/tensor.h"

namespace treadle::ml {

/// Host data with these values. Without a shape it has one dimension.
template <class T>
Tensor host_tensor(const std::vector<T>& values, Shape shape = {}) {
  if (shape.empty()) shape = {static_cast<int64_t>(values.size())};
  Tensor tensor = Tensor::on_host({std::move(shape), dtype_of<T>()});
  tensor.write(values);
  return tensor;
}

/// The first element of a contiguous tensor in the host's memory, whose dtype must be that of `T`.
template <class T>
T* elements(const Tensor& tensor) {
  return reinterpret_cast<T*>(tensor.host_data());
}

/// All values of host data or of a CPU tensor, of any real dtype and any strides. Errors begin with `what`.
std::vector<double> to_doubles(const Tensor& tensor, std::string_view what = "The tensor");

/// Like `to_doubles`, for one finite value for each row: [rows] or [rows, 1].
std::vector<double> to_column(const Tensor& tensor, std::string_view what);

/// The sorted distinct values, none of which may be NaN.
std::vector<double> distinct(std::span<const double> values);

/// Host data with the given rows of `tensor`, in their order.
Tensor take_rows(const Tensor& tensor, std::span<const int64_t> rows);

/// [rows, columns] of f32 or f64, row by row in the host's memory. Copies share the values.
class Matrix {
 public:
  /// Shares the values of a contiguous f32 or f64 tensor, and copies any other to f64. Errors begin with `what`.
  explicit Matrix(const Tensor& tensor, std::string_view what = "x");

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  DType dtype() const { return tensor_.dtype(); }
  const Tensor& tensor() const { return tensor_; }

  /// `T` must be its type: see `as` and `visit`.
  template <class T>
  const T* data() const {
    return elements<const T>(tensor_);
  }

  /// Calls `work` with a `const float*` or a `const double*` to the values.
  template <class Work>
  decltype(auto) visit(Work&& work) const {
    return dtype() == DType::f32 ? work(data<float>()) : work(data<double>());
  }

  double at(int64_t row, int64_t column) const {
    return visit([&](const auto* values) -> double { return values[row * columns_ + column]; });
  }

  /// Itself, or a copy in the other of f32 and f64.
  Matrix as(DType dtype) const;
  /// The rows from `begin` to `end` as f64: in place, or else converted into `buffer`.
  const double* read_rows(int64_t begin, int64_t end, std::vector<double>& buffer) const;
  std::vector<double> column(int64_t index) const;

 private:
  Tensor tensor_;
  int64_t rows_;
  int64_t columns_;
};

}  // namespace treadle::ml
