// How the kernels of decompositions walk a batch. One worker takes a whole matrix.
#pragma once

#include <string_view>

#include "treadle/backends/cpu/kernel.h"

namespace treadle::cpu {

/// One item of a node's batch. Every matrix is row-major.
struct MatrixItem {
  const Node& node;
  int64_t index;
  int64_t count;
  int64_t rows;  // of input 0
  int64_t columns;

  const double* input(size_t which) const { return part<double>(node.inputs[which]); }

  template <class T = double>
  T* output(size_t which) const {
    return part<T>(node.outputs[which]);
  }

  template <class T>
  T* part(const Tensor& x) const {
    return data<T>(x) + index * (x.count() / count);
  }

  /// "solve: the matrix is singular."
  [[noreturn]] void refuse(std::string_view fault) const;
};

/// Adds a phase that checks that each item's inputs are finite, and then calls `work`, also for an empty matrix.
bool add_matrices(const Node& node, Kernel& kernel, void (*work)(const MatrixItem& item));

/// The power of two that brings a magnitude to between 1 and 2, as far as a double reaches. Scaling by it is exact.
double unit_scale(double magnitude);

}  // namespace treadle::cpu
