// For each chunk of rows: the logits, then their loss and its gradient in their place, then the products that need it.
#include "treadle/ops/training/linear_cross_entropy.h"

#include <algorithm>
#include <numeric>

#include "treadle/backends/cpu/linalg/product.h"
#include "treadle/backends/cpu/strided.h"
#include "treadle/backends/cpu/training_routines.h"

namespace treadle::cpu {
namespace {

/// `first` is the row of the targets and the losses that the logits start at.
void add_losses(Kernel& kernel, const Node& node, const Tensor& logits, const Tensor& losses, int64_t first) {
  const int64_t classes = logits.size(1);
  const LogitScales scales = node.get<LinearCrossEntropyAttributes>().logits;
  add_lines(kernel, logits, 4,
            [=, targets = node.inputs[2], &routines = training_routines(kernel.routines())](int64_t row) {
              float* values = line<float>(logits, row).data;
              float& loss = data<float>(losses)[first + row];
              const int32_t target = data<int32_t>(targets)[first + row];
              if (target == ignored_target) {
                loss = 0;
                std::fill_n(values, classes, 0.0f);
                return;
              }
              loss = routines.cross_entropy({.values = values,
                                             .classes = classes,
                                             .target = checked_index("linear_cross_entropy", target, classes),
                                             .scale = scales.scale,
                                             .cap = scales.cap});
            });
}

}  // namespace

bool linear_cross_entropy_kernel(const Node& node, Kernel& kernel) {
  const Tensor& x = node.inputs[0];
  const Tensor& weight = node.inputs[1];
  if (!is_dense(x) || !is_multipliable(weight) || !is_dense(node.inputs[2])) return false;
  const auto& attributes = node.get<LinearCrossEntropyAttributes>();
  const int64_t rows = x.size(0);
  const int64_t classes = weight.size(0);
  const int64_t chunk_rows = attributes.rows_in_chunk(rows, classes);
  // An odd number of cache lines in a row keeps the rows of a tile in different sets.
  const Tensor room = add_floats(kernel, node, {std::min(chunk_rows, rows), ((classes + 15) / 16 | 1) * 16});
  const Tensor losses = add_floats(kernel, node, {rows});
  for (int64_t begin = 0; begin == 0 || begin < rows; begin += chunk_rows) {
    const int64_t end = std::min(rows, begin + chunk_rows);
    const Tensor own = x.slice(0, begin, end);
    const Tensor logits = room.slice(0, 0, end - begin).slice(1, 0, classes);
    add_product(kernel, {.a = own, .b = weight, .transposes_b = true, .c = logits});
    add_losses(kernel, node, logits, losses, begin);
    if (attributes.input_gradient)
      add_product(kernel, {.a = logits, .b = weight, .c = node.outputs[1].slice(0, begin, end)});
    if (attributes.weight_gradient)
      add_product(kernel, {.a = logits.transpose(0, 1), .b = own, .c = node.outputs[2], .adds = begin > 0});
  }
  kernel.add_phase(1, [losses, rows, total = node.outputs[0]](Task) {
    *data<float>(total) = static_cast<float>(std::accumulate(data<float>(losses), data<float>(losses) + rows, 0.0));
  });
  return true;
}

}  // namespace treadle::cpu
