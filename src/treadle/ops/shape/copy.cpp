#include "treadle/ops/shape/copy.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/complex.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/quant/codec.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer_copy(const Node& node) {
  const Tensor x = input(node, 0, "x");
  const DType dtype = node.get<DType>();
  if (dtype != x.dtype() && is_quantized(dtype) && !quant::can_encode(dtype)) {
    fail(ErrorKind::unsupported, "copy: {} cannot be cast to {}, a format that Treadle only reads.", to_string(x),
         name(dtype));
  }
  return {{x.shape(), dtype}};
}

std::vector<TensorSpec> infer_concatenate(const Node& node) {
  const Tensor first = input(node, 0, "the first part");
  if (is_quantized(first.dtype())) {
    fail(ErrorKind::invalid_argument, "concatenate: the first part is {} but must have a plain dtype.",
         to_string(first));
  }
  const int axis = first.axis(node.get<int>());
  Shape shape = first.shape();
  int64_t total = 0;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const std::string label = formatted("part {}", i);
    const Argument part = input(node, i, label).is(first.dtype()).has_rank(first.rank());
    shape[axis] = node.inputs[i].size(axis);
    part.has_shape(shape);
    total += shape[axis];
  }
  shape[axis] = total;
  return {{shape, first.dtype()}};
}

// Rounding passes the gradient on unchanged.
std::vector<Tensor> copy_gradient(const Node& /*node*/, const std::vector<Tensor>& dy) { return dy; }

std::vector<Tensor> concatenate_gradient(const Node& node, const std::vector<Tensor>& dy) {
  const int dimension = node.get<int>();
  std::vector<Tensor> parts;
  int64_t begin = 0;
  for (const Tensor& part : node.inputs) {
    parts.push_back(dy[0].slice(dimension, begin, begin + part.size(dimension)));
    begin += part.size(dimension);
  }
  return parts;
}

const Op& copy_op = register_op({.name = "copy", .infer = infer_copy, .gradient = copy_gradient});
const Op& concatenate_op =
    register_op({.name = "concatenate", .infer = infer_concatenate, .gradient = concatenate_gradient});

Tensor copy_as(const Tensor& x, DType dtype) { return dispatch(copy_op, {x}, dtype)[0]; }

}  // namespace

Tensor cast(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return contiguous(x);
  // The codecs of block formats work on runs of f32.
  if (is_quantized(dtype)) return copy_as(cast(x, DType::f32), dtype);
  if (is_quantized(x.dtype())) return cast(copy_as(contiguous(x), DType::f32), dtype);
  return is_complex(x.dtype()) || is_complex(dtype) ? complex_cast(x, dtype) : copy_as(x, dtype);
}

Tensor contiguous(const Tensor& x) { return x.defined() && x.is_contiguous() ? x : copy(x); }

Tensor copy(const Tensor& x) { return copy_as(x, x.dtype()); }

Tensor concatenate(const std::vector<Tensor>& parts, int dimension) {
  DType dtype = DType::boolean;
  for (const Tensor& part : parts) dtype = promote(dtype, part.dtype());
  std::vector<Tensor> alike = parts;
  for (Tensor& part : alike) part = converted(part, dtype);
  return dispatch(concatenate_op, alike, dimension)[0];
}

}  // namespace treadle
