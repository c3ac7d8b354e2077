#include "treadle/backends/cpu/stages.h"

#include <algorithm>

namespace treadle::cpu {
namespace {

struct Access {
  const Buffer* buffer;
  size_t begin;
  size_t end;
  bool writes;

  bool conflicts(const Access& other) const {
    return (writes || other.writes) && buffer == other.buffer && begin < other.end && other.begin < end;
  }
};

std::vector<Access> accesses_of(const Step& step) {
  std::vector<Access> accesses;
  const auto add = [&](const Tensor& tensor, bool writes) {
    const Storage* storage = tensor.storage().get();
    if (storage != nullptr)
      accesses.push_back({storage->buffer.get(), storage->offset, storage->offset + storage->size, writes});
  };
  for (const Tensor& input : step.node.inputs) add(input, false);
  for (const int index : step.node.op->writes) add(step.node.inputs[index], true);
  for (const Tensor& output : step.node.outputs) add(output, true);
  for (const Tensor& workspace : step.kernel->workspaces) add(workspace, true);
  return accesses;
}

bool any_conflict(const std::vector<Access>& earlier, const std::vector<Access>& later) {
  return std::ranges::any_of(earlier, [&](const Access& one) {
    return std::ranges::any_of(later, [&](const Access& other) { return one.conflicts(other); });
  });
}

}  // namespace

Range Stage::share(int worker, int workers) const {
  // Rounded up, so that worker 0 has the first.
  return {(tasks * worker + workers - 1) / workers, (tasks * (worker + 1) + workers - 1) / workers};
}

std::pair<const Phase*, Task> Stage::find(int task) const {
  auto phase = phases.begin();
  for (; task >= (*phase)->tasks; ++phase) task -= (*phase)->tasks;
  return {*phase, {task, (*phase)->tasks}};
}

std::vector<Stage> plan_stages(std::span<const Step> steps, bool overlap) {
  std::vector<Stage> stages;
  std::vector<Access> open;  // of the last stage
  for (size_t index = 0; index < steps.size(); ++index) {
    const std::vector<Access> accesses = accesses_of(steps[index]);
    bool joins = overlap && !stages.empty() && !any_conflict(open, accesses);
    for (const Phase& phase : static_cast<const Kernel&>(*steps[index].kernel).phases()) {
      if (!joins) {
        stages.emplace_back();
        open.clear();
      }
      joins = false;
      open.insert(open.end(), accesses.begin(), accesses.end());
      stages.back().phases.push_back(&phase);
      stages.back().tasks += phase.tasks;
      stages.back().step = index;
    }
  }
  return stages;
}

}  // namespace treadle::cpu
