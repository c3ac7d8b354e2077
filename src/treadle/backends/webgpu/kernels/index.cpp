#include <algorithm>

#include "treadle/backends/webgpu/kernels/reduce.h"
#include "treadle/base/format.h"
#include "treadle/ops/index/argsort.h"
#include "treadle/ops/index/put.h"

namespace treadle::webgpu {
namespace {

constexpr int64_t counted_run = 64;      // values that argsort ranks by counting
constexpr int64_t slice_units = 4096;    // of a row that `put` gives to one workgroup
constexpr int64_t most_in_turn = 16384;  // indices that a thread of `put_along` reads in one dispatch

std::string outside(const Node& node) {
  return formatted("{}: index {{0}} is outside a dimension of size {{1}}.", node.op->name);
}

/// The widest of 4, 2 and 1 bytes that divides all of these.
int64_t unit_of(size_t sizes) { return sizes % 4 == 0 ? 4 : sizes % 2 == 0 ? 2 : 1; }

/// Adds `dispatch` once for each run of the table's rows that a binding holds, with that run bound as `name`.
void add_for_pieces(Kernel& kernel, const Dispatch& dispatch, const Tensor& table, const std::string& name,
                    std::string_view type) {
  const int64_t rows = table.size(0);
  const int64_t most = kernel.properties().rows_per_binding(rows, byte_size(table.dtype(), table.strides()[0]));
  for (int64_t first = 0; first < std::max<int64_t>(rows, 1); first += most) {
    const int64_t held = std::min(most, rows - first);
    kernel.add(Dispatch(dispatch)
                   .bytes(name, table.slice(0, first, first + held), type)
                   .number("rows", rows)
                   .number("first", first)
                   .number("held", held));
  }
}

}  // namespace

bool take_kernel(const Node& node, Kernel& kernel) {
  const Tensor& x = node.inputs[0];
  const Tensor& indices = node.inputs[1];
  const Tensor& y = node.outputs[0];
  if (!is_plain(node) || !(x.is_contiguous() || x.slice(0, 0, 1).is_contiguous())) return false;
  if (y.count() == 0) return true;
  const int64_t row_bytes = y.bytes() / indices.count();
  const int64_t step = byte_size(x.dtype(), x.strides()[0]);
  const int64_t unit = unit_of(x.offset() | row_bytes | step);
  Dispatch take("take");
  take.tensor("indices", kernel.dense(indices))
      .bytes("y", y, "atomic<u32>")
      .number("bytes", unit)
      .number("row_units", row_bytes / unit)
      .number("row_step", step)
      .number("count", y.bytes() / unit)
      .fault("outside", outside(node))
      .threads(y.bytes() / unit);
  add_for_pieces(kernel, take, x, "x", "u32");
  return true;
}

bool put_kernel(const Node& node, Kernel& kernel) {
  const Tensor& target = node.inputs[0];
  const Tensor& indices = node.inputs[1];
  if (!is_plain(node)) return false;
  if (node.inputs[2].count() == 0) return true;
  const Tensor rows = kernel.dense(node.inputs[2], 1);
  const int64_t row_bytes = rows.bytes() / indices.count();
  const int64_t unit = unit_of(target.offset() | rows.offset() | row_bytes);
  Dispatch put("put");
  put.tensor("indices", kernel.dense(indices))
      .bytes("x", rows)
      .number("bytes", unit)
      .number("row_units", row_bytes / unit)
      .number("slice_units", slice_units)
      .number("count", indices.count())
      .fault("outside", outside(node))
      .groups(indices.count() * divide_up(row_bytes / unit, slice_units));
  add_for_pieces(kernel, put, target, "y", "atomic<u32>");
  return true;
}

bool take_along_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const Tensor& x = node.inputs[0];
  const Tensor& indices = node.inputs[1];
  kernel.add(Dispatch("take_along")
                 .tensor("x", x, "u32")
                 .tensor("indices", indices)
                 .tensor("y", node.outputs[0], "u32")
                 .number("size", x.size(-1))
                 .fault("outside", outside(node))
                 .lines({indices, x})
                 .threads(indices.count()));
  return true;
}

bool put_along_kernel(const Node& node, Kernel& kernel) {
  const Tensor& target = node.inputs[0];
  const Tensor& indices = node.inputs[1];
  if (!is_plain(node)) return false;
  if (indices.count() == 0) return true;
  const Tensor bad = kernel.add_workspace({{1}, DType::i32});
  kernel.add(Dispatch("clear").tensor("y", bad, "u32").number("count", 1).threads(1));
  kernel.add(Dispatch("check_indices")
                 .tensor("indices", indices)
                 .tensor("bad", bad, "atomic<u32>")
                 .number("size", target.size(-1))
                 .fault("outside", outside(node))
                 .walk(indices.shape(), {indices.strides()})
                 .threads(indices.count()));
  const Tensor values = node.inputs[2].broadcast_to(indices.shape());
  const int64_t length = indices.size(-1);
  const int64_t lanes = lanes_for(length, 32);
  for (int64_t begin = 0; begin < length; begin += most_in_turn) {
    kernel.add(Dispatch("put_along")
                   .tensor("y", target, "u32")
                   .tensor("indices", indices, "u32")
                   .tensor("x", values, "u32")
                   .tensor("bad", bad, "u32")
                   .number("size", target.size(-1))
                   .number("adds", node.get<Combine>() == Combine::add)
                   .number("integers", target.dtype() == DType::i32)
                   .number("lanes", lanes)
                   .number("begin", begin)
                   .number("end", std::min(length, begin + most_in_turn))
                   .lines({indices, values})
                   .threads(indices.count() / length * lanes));
  }
  return true;
}

bool argsort_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const Tensor& x = node.inputs[0];
  int merges = 0;
  while (counted_run << merges < x.size(-1)) ++merges;
  // The rounds alternate between two places, and end in the output.
  const Tensor places[] = {node.outputs[0], merges > 0 ? kernel.add_workspace({x.shape(), DType::i32}) : Tensor()};
  for (int round = 0; round <= merges; ++round) {
    kernel.add(Dispatch("argsort")
                   .tensor("x", x, "u32")
                   .tensor("earlier", round > 0 ? places[(merges - round + 1) % 2] : Tensor(), "u32")
                   .tensor("y", places[(merges - round) % 2], "u32")
                   .number("integers", x.dtype() == DType::i32)
                   .number("flip", node.get<SortOrder>() == SortOrder::descending ? UINT32_MAX : 0)
                   .number("sorted", counted_run << std::max(round - 1, 0))
                   .lines({x})
                   .threads(x.count()));
  }
  return true;
}

}  // namespace treadle::webgpu
