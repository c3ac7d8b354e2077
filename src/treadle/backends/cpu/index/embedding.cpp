#include "treadle/backends/cpu/kernel.h"
#include "treadle/backends/cpu/linalg/panels.h"
#include "treadle/backends/cpu/routines.h"
#include "treadle/base/format.h"
#include "treadle/quant/codec.h"

namespace treadle::cpu {

bool embedding_kernel(const Node& node, Kernel& kernel) {
  const Tensor& table = node.inputs[0];
  const Tensor& ids = node.inputs[1];
  const bool packed = table.layout() == Layout::matrix;
  if (!(packed || is_dense(table)) || !is_dense(ids)) return false;
  const int64_t width = table.size(1);
  const Panels panels(table.dtype(), width, kernel.routines().panel_rows);
  kernel.add_loop(ids.count(), 4 * width, [=, out = node.outputs[0]](Range range) {
    for (int64_t i = range.begin; i < range.end; ++i) {
      const int64_t row = data<int32_t>(ids)[i];
      if (row < 0 || row >= table.size(0)) {
        fail(ErrorKind::invalid_argument, "embedding: id {} is outside a table of {} rows.", row, table.size(0));
      }
      const std::span<float> values(data<float>(out) + i * width, width);
      if (packed) {
        panels.decode_row(table.host_data(), row, values.data());
      } else {
        quant::decode(table.dtype(), table.host_data() + byte_size(table.dtype(), row * width), values);
      }
    }
  });
  return true;
}

}  // namespace treadle::cpu
