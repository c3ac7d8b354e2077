#include "treadle/backends/cuda/architecture/state_slots.h"

#include <algorithm>
#include <utility>

#include "treadle/ops/architecture/state_slots.h"

namespace treadle::cuda {

std::function<SlotTable()> slot_table(const Node& node, const Kernel& kernel) {
  const std::string op(node.op->name);
  return [recurrence = Recurrence::of(node),
          bad_start = kernel.fault(op + ": sequence {0} is out of place; the starts must rise from 0 to {1}."),
          bad_slot = kernel.fault(op + ": slot {0} is outside a pool of {1}.")]() -> SlotTable {
    const auto& [x, states, slots] = recurrence;
    return {.starts = data<int32_t>(slots.starts),
            .sources = data<int32_t>(slots.sources),
            .destinations = data<int32_t>(slots.destinations),
            .states = data<float>(states),
            .slot_stride = states.count() / states.size(0),
            .slots = static_cast<int>(states.size(0)),
            .sequences = static_cast<int>(slots.sources.size(0)),
            .tokens = static_cast<int>(x.size(0)),
            .bad_start = bad_start,
            .bad_slot = bad_slot};
  };
}

ScanArguments scan_sizes(const Node& node, int64_t key_heads) {
  const auto [x, states, slots] = Recurrence::of(node);
  return {.table = {.sequences = static_cast<int>(slots.sources.size(0)), .tokens = static_cast<int>(x.size(0))},
          .heads = static_cast<int>(states.size(1)),
          .key_heads = static_cast<int>(key_heads),
          .key_width = static_cast<int>(states.size(2)),
          .value_width = static_cast<int>(states.size(3)),
          .stride = static_cast<int>(x.size(1))};
}

bool add_scan(const Node& node, Kernel& kernel, int64_t key_heads, std::function<void(ScanArguments&)> describe) {
  const auto [x, states, slots] = Recurrence::of(node);
  const int64_t key_width = states.size(2);
  const int64_t value_width = states.size(3);
  const bool aligned = x.offset() % 16 == 0 && states.offset() % 16 == 0;
  if (!std::ranges::all_of(node.inputs, is_dense) || !aligned || !can_scan_steps(key_width, value_width)) return false;
  if (x.size(0) == 0) return true;

  const ScanArguments sizes = scan_sizes(node, key_heads);
  const bool chunked = !kernel.properties().deterministic && can_scan_chunks(key_width, value_width) &&
                       sizes.table.tokens - sizes.table.sequences >= chunk_tokens;
  const Tensor workspace = chunked ? kernel.add_workspace(scan_chunks_workspace(sizes)) : Tensor();
  kernel.add_launch([sizes, workspace, table = slot_table(node, kernel), out = node.outputs[0],
                     describe = std::move(describe)](const Stream& stream) {
    ScanArguments scan = sizes;
    scan.table = table();
    scan.out = data<float>(out);
    describe(scan);
    if (workspace.defined()) {
      launch_scan_chunks(scan, data<void>(workspace), stream);
    } else {
      launch_scan_steps(scan, stream);
    }
  });
  return true;
}

}  // namespace treadle::cuda
