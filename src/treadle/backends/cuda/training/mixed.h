// After `narrow_tensors`, the ops between products have bf16 in place of some f32 operands. They compute in f32.
#pragma once

#include <algorithm>

#include "treadle/backends/cuda/training/bf16.h"

namespace treadle::cuda {

/// A block holds a whole row of a norm in its registers.
inline constexpr int64_t most_norm_width = 8192;

inline bool is_narrow(const Tensor& tensor) { return tensor.defined() && tensor.dtype() == DType::bf16; }

inline bool has_narrow_operand(const Node& node) {
  return std::ranges::any_of(node.inputs, is_narrow) || std::ranges::any_of(node.outputs, is_narrow);
}

/// Whether a tensor is absent, or has dense rows that are read eight values at a time.
inline bool has_whole_pieces(const Tensor& tensor) {
  return !tensor.defined() || (is_dense(tensor) && tensor.count() > 0 && tensor.rank() > 0 &&
                               tensor.size(-1) % 8 == 0 && tensor.offset() % 16 == 0);
}

/// Whether the kernels for mixed operands take this node of "norm" or "norm_gradient", and of "rope".
inline bool is_mixable_norm(const Node& node) {
  return std::ranges::all_of(node.inputs, has_whole_pieces) && node.inputs[0].size(-1) <= most_norm_width;
}

inline bool is_mixable_rope(const Node& node) {
  const std::vector<Tensor>& in = node.inputs;
  return has_whole_pieces(in[0]) && in[0].size(2) % 16 == 0 && is_dense(in[1]) && has_whole_pieces(in[2]);
}

}  // namespace treadle::cuda
