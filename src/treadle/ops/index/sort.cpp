#include "treadle/ops/index/sort.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/math.h"
#include "treadle/ops/index/gather.h"
#include "treadle/ops/reduce/cumulative.h"
#include "treadle/ops/shape/arrange.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {

Tensor argsort(const Tensor& x, int dimension, SortOrder order) {
  return contiguous(argsort(contiguous(x.detach().transpose(dimension, -1)), order).transpose(dimension, -1));
}

Tensor sort(const Tensor& x, int dimension, SortOrder order) {
  return top_k(x, x.size(dimension), dimension, order).values;
}

TopValues top_k(const Tensor& x, int64_t count, int dimension, SortOrder order) {
  if (count < 0 || count > x.size(dimension)) {
    fail(ErrorKind::invalid_argument, "top_k: the count is {}, but {} has {} values along dimension {}.", count,
         to_string(x), x.size(dimension), dimension);
  }
  const Tensor lines = contiguous(x.transpose(dimension, -1));
  const Tensor indices = argsort(lines, order).slice(-1, 0, count);
  return {.values = contiguous(take_along(lines, indices).transpose(dimension, -1)),
          .indices = contiguous(indices.transpose(dimension, -1))};
}

UniqueValues unique(const Tensor& x) {
  const int64_t size = x.count();
  const auto [sorted, order] = top_k(flatten(x), size, 0, SortOrder::ascending);
  if (size == 0) return {.values = sorted, .first = order, .inverse = order.reshape(x.shape()), .counts = order};
  const Tensor earlier = sorted.slice(0, 0, size - 1);
  const Tensor changes = logical_not(logical_or(equal(earlier, sorted.slice(0, 1, size)), is_nan(earlier)));
  const Tensor begins = concatenate({full({{1}, DType::boolean}, 1, x.backend()), changes}, 0);
  const Tensor starts = nonzero(begins);
  const Tensor groups = cumsum(cast(begins, DType::i32)) - 1;
  return {.values = take(sorted, starts),
          .first = take(order, starts),
          .inverse = scatter(groups, order, groups, 0).reshape(x.shape()),
          .counts = bincount(groups, starts.count())};
}

Tensor nonzero(const Tensor& x) {
  const Tensor marks = cast(x, DType::boolean);
  std::vector<std::byte> bytes(marks.bytes());
  marks.read_bytes(bytes);
  std::vector<int32_t> indices = arange(marks.count(), x.backend()).read<int32_t>();
  std::erase_if(indices, [&](int32_t index) { return bytes[index] == std::byte{}; });
  return Tensor::from(indices, {std::ssize(indices)}, x.backend());
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  const auto rest = x.shape().begin() + std::min(mask.rank(), x.rank());
  Argument("masked_select", "mask", mask).is_defined().is(DType::boolean).has_shape({x.shape().begin(), rest});
  Shape rows{mask.count()};
  rows.insert(rows.end(), rest, x.shape().end());
  return take(reshape(x, rows), nonzero(mask), 0);
}

}  // namespace treadle
