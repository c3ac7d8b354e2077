#include "treadle/ops/reduce/over.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/shape/arrange.h"

namespace treadle {
namespace {

std::vector<bool> reduced_dimensions(std::string_view name, const Tensor& x, const Over& over) {
  std::vector<bool> reduced(x.rank(), !over.dimensions);
  for (const int dimension : over.dimensions.value_or(std::vector<int>())) {
    if (dimension < -x.rank() || dimension >= x.rank()) {
      fail(ErrorKind::invalid_argument, "{}: x is {}, which has no dimension {}.", name, to_string(x), dimension);
    }
    if (reduced[x.axis(dimension)])
      fail(ErrorKind::invalid_argument, "{}: dimension {} is named twice.", name, dimension);
    reduced[x.axis(dimension)] = true;
  }
  return reduced;
}

}  // namespace

Over over(std::vector<int> dimensions) {
  Over result;
  result.dimensions = std::move(dimensions);
  return result;
}

Tensor reduce_over(std::string_view name, const Tensor& x, const Over& over,
                   const std::function<Tensor(const Tensor& x, int dimension)>& reduce) {
  Argument(name, "x", x).is_defined();
  const std::vector<bool> reduced = reduced_dimensions(name, x, over);
  std::vector<int> others;
  std::vector<int> merged;
  Shape flat;
  Shape shape;
  int64_t size = 1;
  for (int i = 0; i < x.rank(); ++i) {
    (reduced[i] ? merged : others).push_back(i);
    if (!reduced[i]) flat.push_back(x.size(i));
    if (!reduced[i] || over.keep) shape.push_back(reduced[i] ? 1 : x.size(i));
    size *= reduced[i] ? x.size(i) : 1;
  }
  if (merged.size() == 1) return reshape(reduce(x, merged[0]), shape);
  // The merged dimension takes the place of the first of them, so neighbours need no copy.
  const int place = merged.empty() ? 0 : merged[0];
  others.insert(others.begin() + place, merged.begin(), merged.end());
  flat.insert(flat.begin() + place, size);
  return reshape(reduce(reshape(permute(x, others), flat), place), shape);
}

}  // namespace treadle
