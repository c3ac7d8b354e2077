// The ops "grouped_input_gradient" and "grouped_weight_gradient", under `Bf16Compute`. The rows are rounded into the
// order of their experts, each of which gets whole tiles, and one product then serves all experts.
#include <algorithm>

#include "treadle/backends/cuda/training/bf16.cuh"
#include "treadle/backends/cuda/training/bf16_product.h"
#include "treadle/ops/training/bf16_compute.h"

namespace treadle::cuda {
namespace {

struct Order {
  const int32_t* choices;
  int rows;
  int experts;
  int slots;             // for rows, and for the zeros after each expert's
  int32_t* sizes;        // [experts], in slots
  int32_t* starts;       // [experts + 1]
  int32_t* tile_owners;  // [slots / product_tile]; -1 after the last
  int32_t* row_in_slot;  // -1 for zeros
  int32_t* slot_of_row;
};

struct CountRows {
  __device__ void operator()(int64_t expert) const {
    int count = 0;
    for (int row = static_cast<int>(threadIdx.x); row < order.rows; row += static_cast<int>(blockDim.x))
      count += in_range(order.choices[row], order.experts, outside) && order.choices[row] == expert ? 1 : 0;
    count = block_reduce(count, Add());
    if (threadIdx.x == 0) order.sizes[expert] = divide_up(count, product_tile) * product_tile;
  }

  Order order;
  Fault outside;
};

struct PlaceRows {
  __device__ void operator()(int64_t expert) const {
    const auto own = static_cast<int>(threadIdx.x);
    const auto step = static_cast<int>(blockDim.x);
    int begin = 0;
    for (int earlier = own; earlier < expert; earlier += step) begin += order.sizes[earlier];
    begin = block_reduce(begin, Add());
    int next = begin;
    for (int row = own; row - own < order.rows; row += step) {
      const bool chosen = row < order.rows && order.choices[row] == expert;
      const RunningSum<int> count = block_running_sum(chosen ? 1 : 0);
      if (chosen) {
        order.row_in_slot[next + count.through - 1] = row;
        order.slot_of_row[row] = next + count.through - 1;
      }
      next += count.total;
    }
    const int end = begin + order.sizes[expert];
    const int last = expert + 1 == order.experts ? order.slots : end;
    for (int slot = next + own; slot < last; slot += step) order.row_in_slot[slot] = -1;
    for (int tile = begin / product_tile + own; tile < last / product_tile; tile += step)
      order.tile_owners[tile] = tile < end / product_tile ? static_cast<int>(expert) : -1;
    if (own == 0 && expert == 0) order.starts[0] = 0;
    if (own == 0) order.starts[expert + 1] = end;
  }

  Order order;
};

struct RoundIntoSlots {
  __device__ void operator()(int64_t piece) const {
    const int64_t pieces = padded_to_eight(width) / 8;
    const int64_t row = row_in_slot[piece / pieces];
    const int64_t first = piece % pieces * 8;
    float values[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] = row >= 0 && first + i < width ? x[row * width + first + i] : 0;
    write_eight(out + piece * 8, values);
  }

  const float* x;
  int64_t width;
  const int32_t* row_in_slot;
  Bf16* out;
};

struct ReadSlots {
  __device__ void operator()(int64_t i) const {
    const int64_t row = i / width;
    const bool placed = order.choices[row] >= 0 && order.choices[row] < order.experts;
    out[i] = placed ? slots[order.slot_of_row[row] * width + (i - row * width)] : 0;
  }

  Order order;
  const float* slots;
  int64_t width;
  float* out;
};

/// Adds the launches that order a node's rows.
class Sorter {
 public:
  Sorter(const Node& node, Kernel& kernel)
      : choices_(node.inputs[1]),
        rows_(static_cast<int>(choices_.count())),
        experts_(static_cast<int>(node.get<int64_t>())),
        slots_((rows_ / product_tile + std::min(experts_, rows_)) * product_tile),
        lists_(kernel.add_workspace((int64_t{2} * experts_ + 1 + slots_ / product_tile + slots_ + rows_) * 4)) {
    kernel.arithmetic = "f16";
    kernel.add_launch([self = *this, outside = index_fault(kernel, node.op->name)](const Stream& stream) {
      launch_lines(stream, self.experts_, self.rows_, CountRows{self.order(), outside});
      launch_lines(stream, self.experts_, self.rows_, PlaceRows{self.order()});
    });
  }

  int64_t slots() const { return slots_; }

  Order order() const {
    auto* sizes = data<int32_t>(lists_);
    int32_t* starts = sizes + experts_;
    int32_t* owners = starts + experts_ + 1;
    int32_t* rows = owners + slots_ / product_tile;
    return {data<int32_t>(choices_), rows_, experts_, slots_, sizes, starts, owners, rows, rows + slots_};
  }

  Tensor add_sorted(const Tensor& x, Kernel& kernel) const {
    const int64_t pieces = slots() * padded_to_eight(x.size(1)) / 8;
    Tensor sorted = kernel.add_workspace(pieces * 16);
    kernel.add_launch([self = *this, x, pieces, sorted](const Stream& stream) {
      launch_values(stream, pieces,
                    RoundIntoSlots{data<float>(x), x.size(1), self.order().row_in_slot, data<Bf16>(sorted)});
    });
    return sorted;
  }

 private:
  Tensor choices_;
  int rows_;
  int experts_;
  int slots_;
  Tensor lists_;
};

bool is_supported(const Node& node) {
  return Bf16Compute::is_on() && is_dense(node.inputs[0]) && is_dense(node.inputs[1]) && node.inputs[0].count() > 0 &&
         node.inputs[2].count() > 0 && node.get<int64_t>() > 0;
}

}  // namespace

bool grouped_input_gradient_kernel(const Node& node, Kernel& kernel) {
  if (!is_supported(node) || !can_round(node.inputs[2])) return false;
  const Sorter sorter(node, kernel);
  const Tensor given = sorter.add_sorted(node.inputs[0], kernel);
  const Tensor weight = add_rounded(node.inputs[2], kernel);
  const Bf16ProductAttributes sizes = {sorter.slots(), node.inputs[0].size(1), node.inputs[2].size(1)};
  const Tensor sums = kernel.add_workspace(sizes.rows * sizes.columns * 4);
  kernel.add_launch([=, out = node.outputs[0]](const Stream& stream) {
    const Order order = sorter.order();
    multiply_in_parts({.sizes = sizes,
                       .a = data<Bf16>(given),
                       .b = data<Bf16>(weight),
                       .out = data<float>(sums),
                       .out_stride = sizes.columns,
                       .b_of_tile = order.tile_owners,
                       .b_matrices = order.experts},
                      1, stream);
    launch_values(stream, out.count(), ReadSlots{order, data<float>(sums), sizes.columns, data<float>(out)});
  });
  return true;
}

bool grouped_weight_gradient_kernel(const Node& node, Kernel& kernel) {
  if (!is_supported(node) || !is_dense(node.inputs[2])) return false;
  const Sorter sorter(node, kernel);
  const Tensor given = sorter.add_sorted(node.inputs[0], kernel);
  const Tensor x = sorter.add_sorted(node.inputs[2], kernel);
  const Bf16ProductAttributes sizes = {node.inputs[0].size(1), sorter.slots(), node.inputs[2].size(1), true};
  kernel.add_launch([=, out = node.outputs[0]](const Stream& stream) {
    const Order order = sorter.order();
    multiply_in_parts({.sizes = sizes,
                       .a = data<Bf16>(given),
                       .b = data<Bf16>(x),
                       .out = data<float>(out),
                       .out_stride = sizes.columns,
                       .part_starts = order.starts},
                      order.experts, stream);
  });
  return true;
}

}  // namespace treadle::cuda
