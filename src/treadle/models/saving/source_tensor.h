// A model's tensors on their way into a GGUF file.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/core/tensor.h"

namespace treadle {

struct SourceTensor {
  std::string name;
  Shape shape;
  DType dtype = DType::f32;  // that it is written in, unless a format is asked for
  /// Contiguous host data in any format, with as many values as `shape` has.
  std::function<Tensor()> read;
  std::vector<float> importance;  // of each column, for the search of a block format; empty where they count alike

  /// Passes what is read through a function.
  void change(const std::function<Tensor(const Tensor&)>& function);
  /// Row i becomes what row `order[i]` was. A vector's rows are its values.
  void reorder_rows(std::vector<int64_t> order);
};

using SourceTensors = std::vector<SourceTensor>;

/// Whether a tensor with GGUF's name is one that may be quantized. llama.cpp reads the others as f32.
bool is_matrix(const SourceTensor& tensor);

/// Replaces `part` in each name that holds it.
void rename_tensors(SourceTensors& tensors, std::string_view part, std::string_view replacement);

}  // namespace treadle
