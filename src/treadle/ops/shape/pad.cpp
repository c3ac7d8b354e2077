#include "treadle/ops/shape/pad.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/ops/index/gather.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

/// The value that stands at `place`, which may lie outside 0 to size - 1.
int64_t source_of(int64_t place, int64_t size, PadMode mode) {
  if (mode == PadMode::edge || size == 1) return std::clamp<int64_t>(place, 0, size - 1);
  const int64_t period = mode == PadMode::wrap ? size : mode == PadMode::reflect ? 2 * size - 2 : 2 * size;
  const int64_t phase = (place % period + period) % period;
  return phase < size ? phase : period - phase - (mode == PadMode::symmetric ? 1 : 0);
}

/// The values for the places from `first` on.
Tensor border(const Tensor& x, int axis, int64_t first, int64_t count, const PadOptions& options) {
  Shape shape = x.shape();
  shape[axis] = count;
  if (options.mode == PadMode::constant) return scalar(options.value, x.dtype(), x.backend()).broadcast_to(shape);
  if (x.size(axis) == 0) {
    fail(ErrorKind::invalid_argument, "pad: dimension {} of {} is empty, so only a constant can pad it.", axis,
         to_string(x));
  }
  const Tensor indices = Tensor::zeros({{count}, DType::i32}, x.backend());
  std::vector<int32_t> sources(count);
  for (int64_t i = 0; i < count; ++i)
    sources[i] = static_cast<int32_t>(source_of(first + i, x.size(axis), options.mode));
  indices.write(sources);
  return take(x, indices, axis);
}

}  // namespace

Tensor pad(const Tensor& x, const std::vector<std::pair<int64_t, int64_t>>& widths, const PadOptions& options) {
  const auto is_negative = [](const auto& width) { return width.first < 0 || width.second < 0; };
  if (std::ssize(widths) != x.rank() || std::ranges::any_of(widths, is_negative)) {
    fail(ErrorKind::invalid_argument, "pad: x is {}, which needs {} pairs of widths, none of them negative.",
         to_string(x), x.rank());
  }
  Tensor padded = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto [before, after] = widths[axis];
    if (before == 0 && after == 0) continue;
    padded = concatenate(
        {border(padded, axis, -before, before, options), padded, border(padded, axis, x.size(axis), after, options)},
        axis);
  }
  return padded;
}

}  // namespace treadle
