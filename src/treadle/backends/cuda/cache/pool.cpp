#include "treadle/backends/cuda/cache/pool.h"

#include "treadle/backends/cuda/device.h"
#include "treadle/base/format.h"
#include "treadle/ops/cache/write_cache.h"

namespace treadle::cuda {

static_assert(page_rows == page_tokens);

Pool Pool::of(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  if (tensor.size(0) * tensor.size(1) * page_rows > INT32_MAX) {
    fail(ErrorKind::limit, "A cache pool of {} has too many rows for CUDA. Ask for a smaller cache.",
         to_string(tensor.shape()));
  }
  return {.data = cuda::data<char>(tensor),
          .dtype = tensor.dtype(),
          .pages = static_cast<int>(tensor.size(0)),
          .heads = static_cast<int>(tensor.size(1)),
          .width = static_cast<int>(tensor.size(3)),
          .row_bytes = static_cast<int>(byte_size(tensor.dtype(), tensor.size(3)))};
}

}  // namespace treadle::cuda
