#include "treadle/backends/cpu/strided.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"

namespace treadle::cpu {
namespace {

struct Dimension {
  int64_t size = 1;
  std::array<int64_t, Run::most_operands> steps{};
};

/// From the innermost out. Neighbours that every operand walks without a jump become one, which makes runs long.
std::vector<Dimension> merged_dimensions(const std::vector<Tensor>& operands) {
  std::vector<Dimension> merged;
  for (int axis = operands[0].rank() - 1; axis >= 0; --axis) {
    Dimension outer{.size = operands[0].size(axis)};
    if (outer.size == 1) continue;
    bool continues = !merged.empty();
    for (size_t i = 0; i < operands.size(); ++i) {
      outer.steps[i] = operands[i].strides()[axis];
      continues = continues && outer.steps[i] == merged.back().size * merged.back().steps[i];
    }
    if (continues) {
      merged.back().size *= outer.size;
    } else {
      merged.push_back(outer);
    }
  }
  if (merged.empty()) merged.emplace_back();
  return merged;
}

Run first_run(const std::vector<Tensor>& operands, const std::vector<Dimension>& dimensions, Range range) {
  const Dimension& inner = dimensions[0];
  Run run{.count = std::min(range.end - range.begin, inner.size - range.begin % inner.size), .steps = inner.steps};
  std::array<int64_t, Run::most_operands> offsets{};
  int64_t rest = range.begin;
  for (const Dimension& dimension : dimensions) {
    for (size_t i = 0; i < offsets.size(); ++i) offsets[i] += rest % dimension.size * dimension.steps[i];
    rest /= dimension.size;
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    run.starts[i] = operands[i].host_data() + offsets[i] * block_bytes(operands[i].dtype());
  }
  return run;
}

/// Does the first run and the whole ones that follow along the second dimension, and returns where they end.
int64_t walk_runs(const std::vector<Tensor>& operands, const std::vector<Dimension>& dimensions, Range range,
                  const std::function<void(const Run&)>& work) {
  Run run = first_run(operands, dimensions, range);
  work(run);
  if (dimensions.size() == 1 || run.count < dimensions[0].size) return range.begin + run.count;
  const Dimension& outer = dimensions[1];
  const int64_t runs =
      std::min(outer.size - range.begin / run.count % outer.size, (range.end - range.begin) / run.count);
  std::array<int64_t, Run::most_operands> jumps{};  // bytes
  for (size_t i = 0; i < operands.size(); ++i) jumps[i] = outer.steps[i] * block_bytes(operands[i].dtype());
  for (int64_t done = 1; done < runs; ++done) {
    for (size_t i = 0; i < jumps.size(); ++i) run.starts[i] += jumps[i];
    work(run);
  }
  return range.begin + runs * run.count;
}

}  // namespace

int64_t line_count(const Tensor& tensor) { return element_count({tensor.shape().begin(), tensor.shape().end() - 1}); }

std::byte* line_start(const Tensor& tensor, int64_t index) {
  int64_t offset = 0;
  for (int axis = tensor.rank() - 2; axis >= 0; --axis) {
    offset += index % tensor.shape()[axis] * tensor.strides()[axis];
    index /= tensor.shape()[axis];
  }
  return tensor.host_data() + byte_size(tensor.dtype(), offset);
}

void add_lines(Kernel& kernel, const Tensor& tensor, int64_t cost, std::function<void(int64_t index)> work) {
  kernel.add_loop(line_count(tensor), cost * tensor.size(-1), [work = std::move(work)](Range range) {
    for (int64_t index = range.begin; index < range.end; ++index) work(index);
  });
}

void add_elementwise(Kernel& kernel, std::vector<Tensor> operands, int64_t cost, std::function<void(const Run&)> work) {
  const Shape shape = operands[0].shape();
  for (Tensor& operand : operands) operand = operand.broadcast_to(shape);
  kernel.add_loop(element_count(shape), cost,
                  [operands, dimensions = merged_dimensions(operands), work = std::move(work)](Range range) {
                    while (range.begin < range.end) range.begin = walk_runs(operands, dimensions, range, work);
                  });
}

bool is_plain(const Node& node) {
  return std::ranges::all_of(node.inputs, [](const Tensor& x) { return !x.defined() || x.layout() == Layout::plain; });
}

int64_t checked_index(std::string_view op, int32_t index, int64_t size) {
  if (index < 0 || index >= size) {
    fail(ErrorKind::invalid_argument, "{}: the index {} is outside a dimension of size {}.", op, index, size);
  }
  return index;
}

}  // namespace treadle::cpu
