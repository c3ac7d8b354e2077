#include "treadle/ops/index/subscript.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/core/tape.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/gather.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/index/sort.h"
#include "treadle/ops/shape/arrange.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/training/overwrite.h"
#include "treadle/quant/dtype_kinds.h"

namespace treadle {
namespace {

bool is_mask(const Tensor& index) { return index.dtype() == DType::boolean; }

int dimensions_named(const Index& index) {
  if (const auto* tensor = std::get_if<Tensor>(&index)) return is_mask(*tensor) ? tensor->rank() : 1;
  return std::holds_alternative<int64_t>(index) || std::holds_alternative<Slice>(index) ? 1 : 0;
}

int64_t from_start(int64_t index, int64_t size) {
  if (index < -size || index >= size) {
    throw IndexError(formatted("The index {} is out of range for a dimension of size {}.", index, size));
  }
  return index < 0 ? index + size : index;
}

void require_countable(int64_t count) {
  if (count > INT32_MAX) {
    fail(ErrorKind::limit, "These indices reach over {} values, but at most {} can be. Work on slices.", count,
         INT32_MAX);
  }
}

Shape broadcast_indices(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  Shape shape = a;
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& size = shape[a.size() - b.size() + i];
    if (size != b[i] && size != 1 && b[i] != 1) {
      throw IndexError(formatted("Indices of the shapes {} and {} do not broadcast.", to_string(a), to_string(b)));
    }
    if (size == 1) size = b[i];
  }
  return shape;
}

/// The indices in two parts: the view that numbers and slices give, and what tensors then pick from it.
class Selection {
 public:
  Selection(const Tensor& x, const std::vector<Index>& indices) : view_(x) {
    int named = 0;
    int ellipses = 0;
    bool picks = false;
    for (const Index& index : indices) {
      named += dimensions_named(index);
      ellipses += std::holds_alternative<Ellipsis>(index) ? 1 : 0;
      picks = picks || std::holds_alternative<Tensor>(index);
    }
    if (ellipses > 1) throw IndexError("The indices may hold only one ellipsis.");
    if (named > x.rank()) throw IndexError(formatted("{} indices are too many for {}.", named, to_string(x)));
    bool passed = false;  // an index that picks nothing has followed one that does
    for (const Index& index : indices) {
      const size_t before = picks_.size();
      if (std::holds_alternative<Ellipsis>(index)) next_ += x.rank() - named;
      if (std::holds_alternative<NewDimension>(index)) view_ = view_.unsqueeze(next_++);
      if (const auto* slice = std::get_if<Slice>(&index)) apply(*slice);
      if (const auto* number = std::get_if<int64_t>(&index)) picks ? pick({*number}, {}) : apply(*number);
      if (const auto* tensor = std::get_if<Tensor>(&index)) is_mask(*tensor) ? pick_mask(*tensor) : pick(*tensor);
      apart_ = apart_ || (passed && picks_.size() > before);
      passed = passed || (before > 0 && picks_.size() == before);
    }
  }

  Tensor read() const {
    Tensor part = view_;
    for (const int dimension : reversed_) part = flip(part, dimension);
    if (picks_.empty()) return part;
    std::vector<int> order;
    Shape steps(view_.rank());
    int64_t count = 1;
    for (auto pick = picks_.rbegin(); pick != picks_.rend(); ++pick) {
      order.insert(order.begin(), pick->dimension);
      steps[pick->dimension] = std::exchange(count, count * view_.size(pick->dimension));
    }
    require_countable(count);
    Shape rows{count};
    for (const int dimension : unpicked()) {
      order.push_back(dimension);
      rows.push_back(view_.size(dimension));
    }
    return in_numpy_order(take(reshape(permute(part, order), rows), picked_places(steps), 0));
  }

  void write(const Tensor& values) const {
    if (picks_.empty() && reversed_.empty() && view_.is_contiguous()) {
      return overwrite(view_, spread(values, view_.shape()));
    }
    const Tensor targets = places();
    const Tensor rows = flatten(spread(values, targets.shape()));
    if (rows.count() > 0) put(view_.as_strided({extent()}, {1}), flatten(targets), rows);
  }

  /// A taped copy of x, which was contiguous and at the start of its storage, with these values in it.
  Tensor written(const Tensor& x, const Tensor& values) const {
    require_countable(x.count());
    const int64_t first = static_cast<int64_t>(view_.offset()) / block_bytes(x.dtype());
    const Tensor targets = places() + static_cast<double>(first);
    Tensor flat = flatten(x);
    put(flat, flatten(targets), flatten(spread(values, targets.shape())));
    return flat.reshape(x.shape());
  }

 private:
  struct Pick {
    int dimension;
    std::vector<int64_t> indices;
    Shape shape;
  };

  void apply(int64_t number) {
    const int64_t place = from_start(number, view_.size(next_));
    view_ = view_.slice(next_, place, place + 1);
    Shape shape = view_.shape();
    Shape strides = view_.strides();
    shape.erase(shape.begin() + next_);
    strides.erase(strides.begin() + next_);
    view_ = view_.is_contiguous() ? view_.reshape(shape) : view_.as_strided(shape, strides);
  }

  void apply(const Slice& slice) {
    if (slice.step == 0) fail(ErrorKind::invalid_argument, "The step of a slice cannot be 0.");
    const int64_t size = view_.size(next_);
    const int64_t back = slice.step < 0 ? 1 : 0;
    const int64_t step = std::abs(std::clamp(slice.step, -size - 1, size + 1));
    // Counted between the values, so that a backward slice covers the same range as a forward one.
    const auto edge = [&](std::optional<int64_t> end, int64_t absent) {
      return end ? std::clamp(*end < 0 ? *end + size : *end, -back, size - back) + back : absent;
    };
    int64_t low = edge(back == 1 ? slice.stop : slice.start, 0);
    const int64_t high = std::max(low, edge(back == 1 ? slice.start : slice.stop, size));
    const int64_t count = (high - low + step - 1) / step;
    if (back == 1 && count > 0) low = high - 1 - (count - 1) * step;
    if (count == 0) low = 0;
    if (count != size) view_ = view_.slice(next_, low, count == 0 ? 0 : low + (count - 1) * step + 1);
    if (count > 1 && step > 1) {
      Shape shape = view_.shape();
      Shape strides = view_.strides();
      shape[next_] = count;
      strides[next_] *= step;
      view_ = view_.count() == 0 ? view_.reshape(shape) : view_.as_strided(shape, strides);
    }
    if (count > 1 && back == 1) reversed_.push_back(next_);
    ++next_;
  }

  void pick(std::vector<int64_t> indices, const Shape& shape) {
    require_countable(view_.size(next_));
    if (shape.empty()) indices[0] = from_start(indices[0], view_.size(next_));
    picked_shape_ = broadcast_indices(picked_shape_, shape);
    picks_.push_back({next_++, std::move(indices), shape});
  }

  void pick(const Tensor& indices) {
    if (!is_integer(indices.dtype())) {
      throw IndexError(formatted("An index is {}, but must hold integers or booleans.", to_string(indices)));
    }
    pick(cast(indices, DType::i64).read<int64_t>(), indices.shape());
  }

  void pick_mask(const Tensor& given) {
    if (given.rank() == 0) view_ = view_.unsqueeze(next_);
    const Tensor mask = given.rank() == 0 ? given.unsqueeze(0) : given;
    const Shape covered(view_.shape().begin() + next_, view_.shape().begin() + next_ + mask.rank());
    if (covered != mask.shape()) {
      throw IndexError(formatted("The mask is {}, but must be {}.", to_string(mask.shape()), to_string(covered)));
    }
    const std::vector<int32_t> marked = nonzero(mask).read<int32_t>();
    int64_t step = mask.count();
    for (const int64_t size : covered) {
      step /= std::max<int64_t>(size, 1);
      std::vector<int64_t> indices(marked.begin(), marked.end());
      for (int64_t& index : indices) index = index / step % size;
      pick(std::move(indices), {std::ssize(marked)});
    }
  }

  std::vector<int> unpicked() const {
    std::vector<int> dimensions;
    for (int i = 0; i < view_.rank(); ++i) {
      if (std::ranges::count(picks_, i, &Pick::dimension) == 0) dimensions.push_back(i);
    }
    return dimensions;
  }

  /// The sum of each pick times its dimension's step.
  Tensor picked_places(const Shape& steps) const {
    Tensor places = full({picked_shape_, DType::i32}, 0, view_.backend());
    if (places.count() == 0) return places;  // then no index is used, and NumPy checks none
    for (const Pick& pick : picks_) {
      const int64_t size = view_.size(pick.dimension);
      std::vector<int32_t> own;
      own.reserve(pick.indices.size());
      for (const int64_t index : pick.indices) {
        own.push_back(static_cast<int32_t>(from_start(index, size) * steps[pick.dimension]));
      }
      places = places + Tensor::from(own, pick.shape, view_.backend());
    }
    return places;
  }

  /// The picks' dimensions, which come first, take the place of the indices if those stood side by side.
  Tensor in_numpy_order(Tensor part) const {
    const int before = apart_ || picks_.empty() ? 0 : picks_[0].dimension;
    for (int i = 0; i < before; ++i) part = move_dimension(part, static_cast<int>(picked_shape_.size()) + i, i);
    return part;
  }

  /// How many values lie from the view's first to its last.
  int64_t extent() const {
    int64_t last = 0;
    for (int i = 0; i < view_.rank(); ++i) last += (view_.size(i) - 1) * view_.strides()[i];
    return view_.count() == 0 ? 0 : last + 1;
  }

  /// i32, in the shape that `read` gives: how far each value lies from the view's first.
  Tensor places() const {
    require_countable(extent());
    Tensor places = picked_places(view_.strides());
    for (const int dimension : unpicked()) {
      const int64_t size = view_.size(dimension);
      Tensor along = arange(size, view_.backend());
      if (std::ranges::count(reversed_, dimension) > 0) along = static_cast<double>(size - 1) - along;
      places = places.unsqueeze(-1) + along * static_cast<double>(size > 1 ? view_.strides()[dimension] : 0);
    }
    return in_numpy_order(places);
  }

  /// Always a copy, since another storage may lie over the same memory.
  Tensor spread(Tensor values, const Shape& shape) const {
    while (values.rank() > std::ssize(shape) && values.size(0) == 1) values = squeeze(values, 0);
    return copy(cast(values, view_.dtype()).broadcast_to(shape));
  }

  Tensor view_;
  int next_ = 0;  // the view's first dimension that no index has met
  std::vector<int> reversed_;
  std::vector<Pick> picks_;
  Shape picked_shape_;
  bool apart_ = false;
};

bool views_parameter(const Tensor& x) {
  const GradientNode* node = x.gradient_node().get();
  while (node != nullptr && node->entry != nullptr && node->entry->is_view) node = node->entry->sources[0].get();
  return node != nullptr && node->entry == nullptr;
}

}  // namespace

Tensor subscript(const Tensor& x, const std::vector<Index>& indices) { return Selection(x, indices).read(); }

void assign(Tensor& x, const std::vector<Index>& indices, const Tensor& values) {
  if (!is_writable(x)) {
    fail(ErrorKind::invalid_argument, "{} is read-only, or a broadcast. Write to a copy.", to_string(x));
  }
  if (!is_taped({x, values}) || !tape::carries_gradient(x.dtype())) {
    return Selection(x.detach(), indices).write(values.detach());
  }
  if (views_parameter(x)) {
    fail(ErrorKind::invalid_argument, "{} is a parameter, or a view of one. Turn gradients off to write to it.",
         to_string(x));
  }
  const Tensor own = copy(x);
  Tensor result = Selection(own.detach(), indices).written(own, values);
  Selection(x.detach(), indices).write(values.detach());
  tape::supersede(x);
  x = std::move(result);
}

bool is_writable(const Tensor& x) {
  for (int i = 0; i < x.rank() && x.count() > 0; ++i) {
    if (x.size(i) > 1 && x.strides()[i] == 0) return false;
  }
  const auto* host = dynamic_cast<const HostBuffer*>(x.storage()->buffer.get());
  return host == nullptr || host->writable();
}

}  // namespace treadle
