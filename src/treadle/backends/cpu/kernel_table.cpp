#include "treadle/backends/cpu/kernel_table.h"

#include <map>
#include <mutex>
#include <string>

namespace treadle::cpu {
namespace {

struct Table {
  std::mutex mutex;
  std::map<std::string, std::vector<KernelFactory>, std::less<>> factories;
};

Table& table() {
  static Table instance;
  return instance;
}

std::vector<KernelFactory> factories_for(std::string_view op) {
  const std::scoped_lock lock(table().mutex);
  const auto entry = table().factories.find(op);
  return entry == table().factories.end() ? std::vector<KernelFactory>() : entry->second;
}

}  // namespace

void register_kernel(std::string_view op, KernelFactory factory) {
  register_built_in_kernels();  // first, so that this one takes precedence
  const std::scoped_lock lock(table().mutex);
  std::vector<KernelFactory>& factories = table().factories[std::string(op)];
  factories.insert(factories.begin(), factory);
}

std::unique_ptr<Kernel> find_kernel(const Node& node, const Routines& routines, int workers) {
  register_built_in_kernels();
  for (const KernelFactory factory : factories_for(node.op->name)) {
    auto kernel = std::make_unique<Kernel>(routines, workers);
    if (factory(node, *kernel)) return kernel;
  }
  return nullptr;
}

}  // namespace treadle::cpu
