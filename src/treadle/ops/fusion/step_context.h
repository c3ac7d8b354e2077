// What a fused kernel may do early, by the steps before and after it.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <span>

#include "treadle/core/backend.h"

namespace treadle {

inline bool may_overlap(const Tensor& a, const Tensor& b) {
  if (!a.defined() || a.storage() != b.storage()) return false;
  if (!a.is_contiguous() || !b.is_contiguous()) return true;
  return a.offset() < b.offset() + b.bytes() && b.offset() < a.offset() + a.bytes();
}

inline bool writes(const Node& node, const Tensor& tensor) {
  return std::ranges::any_of(node.outputs, [&](const Tensor& output) { return may_overlap(tensor, output); }) ||
         std::ranges::any_of(node.op->writes, [&](int input) { return may_overlap(tensor, node.inputs[input]); });
}

/// Whether none of the steps writes any of the tensors.
inline bool are_settled(std::initializer_list<Tensor> tensors, std::span<const Step> before) {
  return std::ranges::none_of(tensors, [&](const Tensor& tensor) {
    return std::ranges::any_of(before, [&](const Step& step) { return writes(step.node, tensor); });
  });
}

/// Undefined where the steps read no repacked matrix.
inline Tensor first_matrix(std::span<const Step> steps) {
  for (const Step& step : steps) {
    for (const Tensor& input : step.node.inputs) {
      if (input.defined() && input.layout() == Layout::matrix) return input;
    }
  }
  return {};
}

}  // namespace treadle
