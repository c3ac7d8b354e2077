#pragma once

#include <any>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/core/tensor.h"

namespace treadle {

struct Op;

/// One use of an op.
struct Node {
  const Op* op = nullptr;
  std::vector<Tensor> inputs;   // an absent optional input is undefined
  std::any attributes;          // the op's own struct of values that are not tensors
  std::vector<Tensor> outputs;  // contiguous

  template <class Attributes>
  const Attributes& get() const {
    return std::any_cast<const Attributes&>(attributes);
  }
};

/// The least work that a node needs.
struct Cost {
  double bytes = 0;       // read and written
  double operations = 0;  // a multiply-add is two
};

struct Op {
  std::string_view name;
  /// Checks the inputs and attributes, and describes the outputs. Its messages begin with the op's name.
  std::vector<TensorSpec> (*infer)(const Node& node) = nullptr;
  /// A composite's algorithm, in other ops, for a backend without a kernel for this node. Null for a primitive.
  std::vector<Tensor> (*expand)(const Node& node) = nullptr;
  /// The gradient of each input, given that of each output. Null where the op has no rule of its own.
  std::vector<Tensor> (*gradient)(const Node& node, const std::vector<Tensor>& output_gradients) = nullptr;
  /// For a profile, after a run. Null means that every input and output is touched once, with one operation for each
  /// output value.
  Cost (*cost)(const Node& node) = nullptr;
  /// The inputs that it changes in place.
  std::vector<int> writes;
};

/// Adds an op, whose name must be new and must outlive it. The op's file keeps the result:
///
///   const Op& softmax_op = register_op({.name = "softmax", .infer = infer, .expand = expand});
const Op& register_op(Op op);

/// The ops that are linked into this program, by name.
std::vector<const Op*> registered_ops();

/// A checked node on the inputs' backend, with outputs that have no memory yet.
Node make_node(const Op& op, std::vector<Tensor> inputs, std::any attributes);

/// The one way that ops run: on the backend's kernel for the node, or else by the op's expansion. Inside a capture
/// the kernels are recorded; otherwise they run now.
std::vector<Tensor> dispatch(const Op& op, std::vector<Tensor> inputs, std::any attributes = {});

Cost cost_of(const Node& node);

}  // namespace treadle
