#include "treadle/backends/cuda/linalg/weights.h"

namespace treadle::cuda {

bool embedding_kernel(const Node& node, Kernel& kernel) {
  const Tensor& table = node.inputs[0];
  const Tensor& ids = node.inputs[1];
  if (table.layout() != Layout::matrix || !is_dense(ids)) return false;
  const Fault outside = kernel.fault("embedding: id {0} is outside a table of {1} rows.");
  kernel.add_launch([=, out = node.outputs[0]](const Stream& stream) {
    gather_rows(matrix_shape(table), data<std::byte>(table), data<int32_t>(ids), ids.count(), data<float>(out), outside,
                stream);
  });
  return true;
}

}  // namespace treadle::cuda
