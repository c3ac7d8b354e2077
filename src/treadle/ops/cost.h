#pragma once

#include "treadle/core/op.h"

namespace treadle {

/// The bytes of all of a node's inputs and outputs.
inline double operand_bytes(const Node& node) {
  int64_t bytes = 0;
  for (const Tensor& input : node.inputs) bytes += input.defined() ? input.bytes() : 0;
  for (const Tensor& output : node.outputs) bytes += output.bytes();
  return static_cast<double>(bytes);
}

}  // namespace treadle
