#include "treadle/ops/checks.h"

#include <algorithm>
#include <string>

#include "treadle/base/format.h"

namespace treadle {

void Argument::refuse(std::string_view requirement) const {
  fail(ErrorKind::invalid_argument, "{}: {} is {} but must {}.", op_, name_, to_string(tensor_), requirement);
}

const Argument& Argument::is_defined() const {
  if (!tensor_.defined()) refuse("be given");
  return *this;
}

const Argument& Argument::is(std::initializer_list<DType> dtypes) const {
  if (!tensor_.defined() || std::ranges::count(dtypes, tensor_.dtype()) > 0) return *this;
  std::string names;
  for (const DType dtype : dtypes) names.append(names.empty() ? "be " : " or ").append(name(dtype));
  refuse(names);
}

const Argument& Argument::is_weight() const {
  if (tensor_.defined() && !is_float(tensor_.dtype()) && !is_quantized(tensor_.dtype())) {
    refuse("be in a float or a block format");
  }
  return *this;
}

const Argument& Argument::is_contiguous() const {
  if (tensor_.defined() && !tensor_.is_contiguous()) refuse("be contiguous, not a strided view");
  return *this;
}

const Argument& Argument::has_rank(int rank) const {
  if (tensor_.defined() && tensor_.rank() != rank) refuse(formatted("have rank {}", rank));
  return *this;
}

const Argument& Argument::has_rank_at_least(int rank) const {
  if (tensor_.defined() && tensor_.rank() < rank) refuse(formatted("have rank {} or more", rank));
  return *this;
}

const Argument& Argument::has_shape(const Shape& shape) const {
  if (tensor_.defined() && tensor_.shape() != shape) refuse("have the shape " + to_string(shape));
  return *this;
}

const Argument& Argument::has_rows_of(const Tensor& other) const {
  if (!tensor_.defined()) return *this;
  Shape shape = other.shape();
  shape.back() = has_rank(other.rank()).tensor_.size(-1);
  return has_shape(shape);
}

Argument input(const Node& node, size_t index, std::string_view name) {
  return optional_input(node, index, name).is_defined();
}

Argument optional_input(const Node& node, size_t index, std::string_view name) {
  if (index >= node.inputs.size()) {
    fail(ErrorKind::invalid_argument, "{}: it has {} inputs, but {} is input {}.", node.op->name, node.inputs.size(),
         name, index + 1);
  }
  return {node.op->name, name, node.inputs[index]};
}

Shape broadcast_shape(const Node& node, const Shape& a, const Shape& b) {
  Shape shape = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = shape[shape.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (size != shorter[i] && shorter[i] != 1) {
      fail(ErrorKind::invalid_argument,
           "{}: {} and {} do not broadcast; counted from the last, their dimensions must match or be 1.", node.op->name,
           to_string(a), to_string(b));
    }
  }
  return shape;
}

}  // namespace treadle
