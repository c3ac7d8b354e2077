// The views of Tensor that change strides.
#include <utility>

#include "treadle/base/format.h"
#include "treadle/core/tape.h"
#include "treadle/core/tensor.h"

namespace treadle {
namespace {

/// The pass itself puts a slice's gradient in its place, and sums that of a broadcast.
Tensor unchanged(const Tensor& gradient) { return gradient; }

}  // namespace

Tensor Tensor::slice(int dimension, int64_t begin, int64_t end) const {
  require_plain("slice");
  const int along = axis(dimension);
  const int64_t block = along == rank() - 1 ? block_values(dtype_) : 1;
  if (begin < 0 || begin > end || end > shape_[along] || begin % block != 0 || end % block != 0) {
    fail(ErrorKind::invalid_argument, "slice: {} has no range {} to {} along dimension {}.", to_string(*this), begin,
         end, along);
  }
  Tensor view = *this;
  view.shape_[along] = end - begin;
  view.offset_ += byte_size(dtype_, begin * strides_[along]);
  if (!requires_gradient()) return view;
  return tape::record_view("slice", *this, std::move(view), unchanged, tape::Place{along, begin});
}

Tensor Tensor::transpose(int first, int second) const {
  require_plain("transpose");
  const int a = axis(first);
  const int b = axis(second);
  if (is_quantized(dtype_) && a != b && (a == rank() - 1 || b == rank() - 1)) {
    fail(ErrorKind::invalid_argument, "transpose: the blocks of {} must stay in the last dimension.", to_string(*this));
  }
  Tensor view = *this;
  std::swap(view.shape_[a], view.shape_[b]);
  std::swap(view.strides_[a], view.strides_[b]);
  if (!requires_gradient()) return view;
  return tape::record_view("transpose", *this, std::move(view),
                           [a, b](const Tensor& gradient) { return gradient.transpose(a, b); });
}

Tensor Tensor::unsqueeze(int dimension) const {
  require_plain("unsqueeze");
  const int at = dimension < 0 ? dimension + rank() + 1 : dimension;
  if (at < 0 || at > rank() || (is_quantized(dtype_) && at == rank())) {
    fail(ErrorKind::invalid_argument, "unsqueeze: {} cannot take a new dimension {}.", to_string(*this), dimension);
  }
  Tensor view = *this;
  view.shape_.insert(view.shape_.begin() + at, 1);
  view.strides_.insert(view.strides_.begin() + at, at == rank() ? 1 : shape_[at] * strides_[at]);
  if (!requires_gradient()) return view;
  return tape::record_view("unsqueeze", *this, std::move(view), [at, shape = shape_](const Tensor& gradient) {
    Shape strides = gradient.strides();
    strides.erase(strides.begin() + at);
    return gradient.as_strided(shape, strides);
  });
}

Tensor Tensor::broadcast_to(const Shape& shape) const {
  require_plain("broadcast_to");
  element_count(shape);
  const int added = static_cast<int>(shape.size()) - rank();
  Tensor view = *this;
  view.shape_ = shape;
  view.strides_.assign(shape.size(), 0);
  for (int i = 0; i < rank(); ++i) {
    if (added < 0 || (shape_[i] != 1 && shape_[i] != shape[added + i])) {
      fail(ErrorKind::invalid_argument, "broadcast_to: {} does not broadcast to {}.", to_string(*this),
           to_string(shape));
    }
    if (shape_[i] == shape[added + i]) view.strides_[added + i] = strides_[i];
  }
  if (!requires_gradient()) return view;
  return tape::record_view("broadcast_to", *this, std::move(view), unchanged);
}

Tensor Tensor::as_strided(Shape shape, Shape strides, int64_t first) const {
  require_plain("as_strided");
  const bool empty = element_count(shape) == 0;
  bool fits = !is_quantized(dtype_) && strides.size() == shape.size() && first >= 0;
  int64_t room = static_cast<int64_t>(storage_->size - offset_) / block_bytes(dtype_) - (fits ? first : 0);
  room -= empty ? 0 : 1;
  for (size_t i = 0; fits && i < shape.size(); ++i) {
    const int64_t steps = empty ? 0 : shape[i] - 1;
    fits = strides[i] >= 0 && (steps == 0 || strides[i] <= room / steps);
    if (fits) room -= steps * strides[i];
  }
  if (!fits || room < 0) {
    fail(ErrorKind::invalid_argument, "as_strided: {} has no view of {} with strides {} from value {}.",
         to_string(*this), to_string(shape), to_string(strides), first);
  }
  Tensor view = *this;
  view.shape_ = std::move(shape);
  view.strides_ = std::move(strides);
  view.offset_ += byte_size(dtype_, first);
  if (!requires_gradient()) return view;
  const auto undo = [steps = view.strides_, first, own = shape_, own_steps = strides_](const Tensor& gradient) {
    return tape::arithmetic().undo_strides(gradient, steps, first, own, own_steps);
  };
  return tape::record_view("as_strided", *this, std::move(view), undo);
}

}  // namespace treadle
