#include "treadle/backends/cpu/kernel.h"

#include <algorithm>
#include <utility>

namespace treadle::cpu {

int Kernel::tasks_for(int64_t items, int64_t cost) const {
  constexpr int64_t least_work = 8192;     // less is done sooner than it is handed to another core
  constexpr int64_t tasks_per_worker = 4;  // so that a fast worker can relieve a slow one
  const int64_t worthwhile = std::min(items, items * std::max<int64_t>(cost, 1) / least_work);
  if (workers_ == 1 || worthwhile <= 1) return 1;
  if (worthwhile <= workers_) return static_cast<int>(worthwhile);
  return static_cast<int>(std::min(worthwhile / workers_, tasks_per_worker) * workers_);
}

void Kernel::add_loop(int64_t items, int64_t cost, std::function<void(Range)> work) {
  if (items == 0) return;
  add_phase(tasks_for(items, cost), [items, work = std::move(work)](Task task) { work(task.share(items)); });
}

Tensor Kernel::add_workspace(const Node& node, int64_t bytes) {
  const auto input = std::ranges::find_if(node.inputs, &Tensor::defined);
  return workspaces.emplace_back(Tensor::unplaced({{bytes}, DType::u8}, input->backend()));
}

}  // namespace treadle::cpu
