#include "treadle/quant/importance.h"

#include <cmath>

#include "treadle/base/format.h"
#include "treadle/quant/codec.h"
#include "treadle/quant/scale_search.h"

namespace treadle::quant {

void encode_weighted(DType dtype, std::span<const float> values, std::span<const float> importance, std::byte* bytes) {
  const int64_t width = std::ssize(importance);
  if (width == 0 || width % block_values(dtype) != 0 || values.size() % width != 0) {
    fail(ErrorKind::invalid_argument,
         "The importance has {} columns, but {} values are not such rows of whole {} blocks. Give one for each column.",
         width, values.size(), name(dtype));
  }
  for (int64_t column = 0; column < width; ++column) {
    if (!std::isfinite(importance[column]) || importance[column] < 0) {
      fail(ErrorKind::numeric, "The importance of column {} is {}, but it must be finite and not negative.", column,
           importance[column]);
    }
  }
  if (!can_search(dtype)) return encode(dtype, values, bytes);
  for (int64_t first = 0; first < std::ssize(values); first += width) {
    encode_searched(block_format(dtype), values.subspan(first, width), importance.data(),
                    bytes + byte_size(dtype, first));
  }
}

}  // namespace treadle::quant
