#include <algorithm>

#include "treadle/backends/cpu/strided.h"
#include "treadle/ops/index/put.h"

namespace treadle::cpu {
namespace {

/// A phase of its own, so that a bad index leaves the target as it was.
void add_index_check(const Node& node, Kernel& kernel, int64_t size) {
  add_elementwise(kernel, {node.inputs[1]}, 2, [op = node.op->name, size](const Run& run) {
    const Line<int32_t> indices = run.operand<int32_t>(0);
    for (int64_t i = 0; i < run.count; ++i) checked_index(op, indices[i], size);
  });
}

struct Scatter {
  Tensor target;
  Tensor indices;
  Tensor values;
  Combine combine;
};

template <class T>
void put_line(const Scatter& scatter, int64_t index) {
  const Line<T> target = line<T>(scatter.target, index);
  const Line<int32_t> places = line<int32_t>(scatter.indices, index);
  const Line<T> values = line<T>(scatter.values, index);
  const int64_t count = scatter.indices.size(-1);
  for (int64_t i = 0; i < count; ++i) {
    T& place = target[places[i]];
    place = scatter.combine == Combine::add ? static_cast<T>(Sum<T>{place} + values[i]) : values[i];
  }
}

}  // namespace

bool put_kernel(const Node& node, Kernel& kernel) {
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  const Tensor& target = node.inputs[0];
  const Tensor& rows = node.inputs[2];
  if (rows.size(0) == 0) return true;
  add_index_check(node, kernel, target.size(0));
  const int64_t row_bytes = rows.bytes() / rows.size(0);
  // Tasks share out the target's rows, so that one of them sees every repeat of an index, in order.
  kernel.add_phase(kernel.tasks_for(rows.size(0), row_bytes / 16),
                   [target, indices = node.inputs[1], rows, row_bytes](Task task) {
                     for (int64_t i = 0; i < rows.size(0); ++i) {
                       const int64_t row = data<int32_t>(indices)[i];
                       if (row % task.count != task.index) continue;
                       std::copy_n(rows.host_data() + i * row_bytes, row_bytes, target.host_data() + row * row_bytes);
                     }
                   });
  return true;
}

bool put_along_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const Scatter scatter{.target = node.inputs[0],
                        .indices = node.inputs[1],
                        .values = node.inputs[2].broadcast_to(node.inputs[1].shape()),
                        .combine = node.get<Combine>()};
  add_index_check(node, kernel, scatter.target.size(-1));
  const auto work = with_number_type(scatter.target.dtype(), []<class T>(T) { return &put_line<T>; });
  add_lines(kernel, scatter.indices, 4, [work, scatter](int64_t index) { work(scatter, index); });
  return true;
}

}  // namespace treadle::cpu
