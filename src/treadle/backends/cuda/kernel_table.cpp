#include "treadle/backends/cuda/kernel_table.h"

#include "treadle/core/kernel_table.h"

namespace treadle::cuda {
namespace {

KernelTable<KernelFactory>& table() {
  static KernelTable<KernelFactory> instance;
  register_built_in_kernels();  // first, so that any other takes precedence
  return instance;
}

}  // namespace

void register_kernel(std::string_view op, KernelFactory factory) { table().add(op, factory); }

std::unique_ptr<Kernel> find_kernel(const Node& node, Device& device) {
  if (has_numerics_dtype(node)) return nullptr;
  for (const KernelFactory factory : table().find(node.op->name)) {
    auto kernel = std::make_unique<Kernel>(device);
    if (factory(node, *kernel)) return kernel;
  }
  return nullptr;
}

}  // namespace treadle::cuda
