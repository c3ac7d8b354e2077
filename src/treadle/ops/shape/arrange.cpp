#include "treadle/ops/shape/arrange.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/gather.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

/// Broadcasts x along a new dimension `added`, and merges that with its neighbour `axis`.
Tensor multiplied(std::string_view name, const Tensor& x, int64_t times, int axis, int added) {
  if (times < 0) fail(ErrorKind::invalid_argument, "{}: times is {} but must not be negative.", name, times);
  Shape shape = x.shape();
  shape.insert(shape.begin() + added, times);
  const Tensor copies = x.unsqueeze(added).broadcast_to(shape);
  shape = x.shape();
  shape[axis] *= times;
  return reshape(copies, shape);
}

}  // namespace

Tensor permute(const Tensor& x, const std::vector<int>& order) {
  std::vector<int> places(x.rank());  // which of x's dimensions each of the view's is
  std::iota(places.begin(), places.end(), 0);
  Tensor view = x;
  bool valid = std::ssize(order) == x.rank();
  for (int i = 0; valid && i < x.rank(); ++i) {
    const auto found = std::find(places.begin() + i, places.end(), x.axis(order[i]));
    valid = found != places.end();
    if (!valid || found == places.begin() + i) continue;
    view = view.transpose(i, static_cast<int>(found - places.begin()));
    std::swap(places[i], *found);
  }
  if (!valid) {
    fail(ErrorKind::invalid_argument, "permute: the order {} must name each dimension of {} once.",
         to_string(Shape(order.begin(), order.end())), to_string(x));
  }
  return view;
}

Tensor move_dimension(const Tensor& x, int from, int to) {
  const int last = x.axis(to);
  Tensor view = x;
  for (int at = x.axis(from); at != last;) {
    const int next = at < last ? at + 1 : at - 1;
    view = view.transpose(std::exchange(at, next), next);
  }
  return view;
}

Tensor reshape(const Tensor& x, Shape shape) { return contiguous(x).reshape(std::move(shape)); }

Tensor flatten(const Tensor& x) { return reshape(x, {x.count()}); }

Tensor squeeze(const Tensor& x, int dimension) {
  if (x.size(dimension) != 1) {
    fail(ErrorKind::invalid_argument, "squeeze: dimension {} of {} must have size 1.", dimension, to_string(x));
  }
  Shape shape = x.shape();
  shape.erase(shape.begin() + x.axis(dimension));
  return reshape(x, shape);
}

Tensor stack(const std::vector<Tensor>& parts, int dimension) {
  std::vector<Tensor> layers;
  for (const Tensor& part : parts) {
    if (part.shape() != parts[0].shape()) {
      fail(ErrorKind::invalid_argument, "stack: part {} is {} but must have the shape {}.", layers.size(),
           to_string(part), to_string(parts[0].shape()));
    }
    layers.push_back(part.unsqueeze(dimension));
  }
  return concatenate(layers, dimension);
}

Tensor flip(const Tensor& x, int dimension) {
  const int64_t size = x.size(dimension);
  return take(x, static_cast<double>(size - 1) - arange(size, x.backend()), dimension);
}

Tensor roll(const Tensor& x, int64_t shift, int dimension) {
  const int64_t size = x.size(dimension);
  const int64_t cut = size == 0 ? 0 : (size - shift % size) % size;
  return concatenate({x.slice(dimension, cut, size), x.slice(dimension, 0, cut)}, dimension);
}

Tensor repeat(const Tensor& x, int64_t times, int dimension) {
  return multiplied("repeat", x, times, x.axis(dimension), x.axis(dimension) + 1);
}

Tensor tile(const Tensor& x, int64_t times, int dimension) {
  return multiplied("tile", x, times, x.axis(dimension), x.axis(dimension));
}

}  // namespace treadle
