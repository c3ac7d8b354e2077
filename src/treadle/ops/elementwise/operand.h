#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "treadle/core/tensor.h"

namespace treadle {

/// A tensor, or a number that takes the dtype and the backend of the tensor beside it.
class Operand {
 public:
  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}
  Operand(double number) : number_(number) {}

  /// Undefined for a number.
  const Tensor& tensor() const { return tensor_; }
  /// The tensor, or the number as a constant. Errors begin with `op`.
  Tensor resolve(std::string_view op, DType dtype, const Tensor& neighbour) const;

 private:
  Tensor tensor_;
  std::optional<double> number_;
};

}  // namespace treadle
