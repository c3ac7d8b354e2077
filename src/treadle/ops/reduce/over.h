#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "treadle/core/tensor.h"

namespace treadle {

/// The dimensions of a reduction. For x [5, 3]:
///
///   mean(x, 0)                 [1, 3]: a plain number keeps its dimension, so the result broadcasts against x
///   mean(x, over({0}))         [3]
///   mean(x, over_all())        []
///   mean(x, over_all().kept()) [1, 1]
struct Over {
  Over() = default;
  Over(int dimension) : dimensions(std::vector{dimension}), keep(true) {}

  Over kept() const {
    Over same = *this;
    same.keep = true;
    return same;
  }

  std::optional<std::vector<int>> dimensions;  // none means all
  bool keep = false;
};

Over over(std::vector<int> dimensions);
inline Over over_all() { return {}; }

/// Merges those dimensions of x into one, in row-major order, for a `reduce` that leaves it with size 1. Errors begin
/// with `name`.
Tensor reduce_over(std::string_view name, const Tensor& x, const Over& over,
                   const std::function<Tensor(const Tensor& x, int dimension)>& reduce);

}  // namespace treadle
