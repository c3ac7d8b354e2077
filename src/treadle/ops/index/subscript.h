// NumPy's x[...], to read and to write.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "treadle/base/error.h"
#include "treadle/core/tensor.h"

namespace treadle {

/// start:stop:step. A negative end counts from the back, and one beyond the dimension is cut to it.
struct Slice {
  std::optional<int64_t> start;
  std::optional<int64_t> stop;
  int64_t step = 1;
};

/// Adds a dimension of size 1.
struct NewDimension {};
/// Stands for all the dimensions that no other index names.
struct Ellipsis {};

/// A tensor holds integers, or is a boolean mask for as many dimensions as it has.
using Index = std::variant<int64_t, Slice, NewDimension, Ellipsis, Tensor>;

/// Indices that name no part of the tensor.
class IndexError : public Error {
 public:
  explicit IndexError(const std::string& message) : Error(ErrorKind::invalid_argument, message) {}
};

/// A view, unless an index is a tensor or a step is negative. Tensors among the indices are read, so they wait for the
/// device and cannot be captured.
Tensor subscript(const Tensor& x, const std::vector<Index>& indices);

/// x[indices] = values, in place. The values broadcast, and are cast to x's dtype. Of repeated indices the last counts.
/// Where either is taped, x becomes a taped copy of the result, as in `put`.
void assign(Tensor& x, const std::vector<Index>& indices, const Tensor& values);

/// Whether it is neither in read-only memory nor a broadcast, whose values share their places.
bool is_writable(const Tensor& x);

}  // namespace treadle
