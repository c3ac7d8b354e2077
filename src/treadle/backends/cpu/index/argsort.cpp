#include <algorithm>
#include <bit>
#include <limits>

#include "treadle/backends/cpu/strided.h"
#include "treadle/ops/index/argsort.h"

namespace treadle::cpu {
namespace {

/// Ties go by index, so the order is stable.
struct Entry {
  int64_t key;
  int32_t index;

  bool operator<(const Entry& other) const { return key != other.key ? key < other.key : index < other.index; }
};

/// An integer that orders like the value. Both zeros get one key, and so do all NaNs.
template <class T>
int64_t key_of(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return std::numeric_limits<int64_t>::max();
    const auto magnitude = std::bit_cast<int64_t>(std::abs(double{value}));
    return value < 0 ? -magnitude : magnitude;
  } else {
    return value;
  }
}

template <class T>
void read_entries(const Tensor& x, int64_t index, SortOrder order, std::span<Entry> entries) {
  const Line<T> values = line<T>(x, index);
  for (int32_t i = 0; i < std::ssize(entries); ++i) {
    entries[i] = {order == SortOrder::ascending ? key_of(values[i]) : ~key_of(values[i]), i};
  }
}

}  // namespace

bool argsort_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const Tensor& x = node.inputs[0];
  if (x.count() == 0) return true;
  const int64_t width = x.size(-1);
  const auto read = with_number_type(x.dtype(), []<class T>(T) { return &read_entries<T>; });
  const int tasks = std::min(kernel.tasks_for(line_count(x), 64 * width), kernel.workers());
  const Tensor room = kernel.add_workspace(node, tasks * width * int64_t{sizeof(Entry)});
  kernel.add_phase(tasks, [=, y = node.outputs[0], order = node.get<SortOrder>()](Task task) {
    const std::span entries(data<Entry>(room) + task.index * width, width);
    const Range lines = task.share(line_count(x));
    for (int64_t index = lines.begin; index < lines.end; ++index) {
      read(x, index, order, entries);
      std::sort(entries.begin(), entries.end());
      std::ranges::transform(entries, data<int32_t>(y) + index * width, &Entry::index);
    }
  });
  return true;
}

}  // namespace treadle::cpu
