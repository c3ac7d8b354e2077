#pragma once

#include <utility>
#include <vector>

#include "treadle/core/tensor.h"

namespace treadle {

/// A tensor that a program reads, with the host memory from which each step fills it.
template <class T>
struct StepInput {
  StepInput(Shape shape, Backend& backend)
      : tensor(Tensor::zeros({std::move(shape), dtype_of<T>()}, backend)), values(tensor.count()) {}

  T& operator[](int64_t index) { return values[index]; }
  void upload() const { tensor.write(values); }

  Tensor tensor;
  std::vector<T> values;
};

}  // namespace treadle
