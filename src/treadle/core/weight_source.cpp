#include "treadle/core/weight_source.h"

#include "treadle/base/format.h"

namespace treadle {

void require_weight_source(const Tensor& source) {
  const bool on_host = source.defined() && dynamic_cast<const HostBuffer*>(source.storage()->buffer.get()) != nullptr;
  if (!on_host || source.layout() != Layout::plain || !source.is_contiguous() || source.rank() == 0 ||
      !(is_float(source.dtype()) || is_quantized(source.dtype()))) {
    fail(ErrorKind::invalid_argument, "load_weight: {} is not contiguous host data in a float or block format.",
         to_string(source));
  }
}

}  // namespace treadle
