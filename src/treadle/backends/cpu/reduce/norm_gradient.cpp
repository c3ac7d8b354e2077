#include "treadle/ops/reduce/norm_gradient.h"

#include <algorithm>

#include "treadle/backends/cpu/linalg/product.h"
#include "treadle/backends/cpu/training_routines.h"

namespace treadle::cpu {

// The parameters' gradients add up in blocks of rows that do not depend on the threads, and then over the blocks.
bool norm_gradient_kernel(const Node& node, Kernel& kernel) {
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  const auto attributes = node.get<NormGradientAttributes>();
  const int64_t width = node.inputs[0].size(-1);
  const int64_t rows = width == 0 ? 0 : node.inputs[0].count() / width;
  const int64_t block_rows = std::max<int64_t>(16, (rows + 255) / 256);
  const int64_t blocks = (rows + block_rows - 1) / block_rows;
  const Tensor partial = attributes.parameters ? add_floats(kernel, node, {blocks, 2, width}) : Tensor();
  kernel.add_loop(blocks, 2 * block_rows * width, [=, &routines = training_routines(kernel.routines())](Range range) {
    for (int64_t row = range.begin * block_rows; row < std::min(rows, range.end * block_rows); ++row) {
      float* sums = attributes.parameters ? data<float>(partial) + row / block_rows * 2 * width : nullptr;
      if (sums != nullptr && row % block_rows == 0) std::fill_n(sums, 2 * width, 0.0f);
      routines.differentiate_norm({.x = data<float>(node.inputs[0]) + row * width,
                                   .weight = data<float>(node.inputs[1]),
                                   .gradient = data<float>(node.inputs[2]) + row * width,
                                   .width = width,
                                   .epsilon = attributes.norm.epsilon,
                                   .centered = attributes.norm.centered,
                                   .of_x = data<float>(node.outputs[0]) + row * width,
                                   .of_weight = sums,
                                   .of_bias = sums != nullptr ? sums + width : nullptr});
    }
  });
  if (!attributes.parameters) return true;
  kernel.add_loop(2 * width, blocks, [=](Range range) {
    const float* sums = data<float>(partial);
    for (int64_t at = range.begin; at < range.end; ++at) {
      float total = 0;
      for (int64_t block = 0; block < blocks; ++block) total += sums[block * 2 * width + at];
      data<float>(node.outputs[1 + at / width])[at % width] = total;
    }
  });
  return true;
}

}  // namespace treadle::cpu
