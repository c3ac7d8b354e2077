#include "treadle/ops/fusion/gradient_sums.h"

#include "treadle/ops/fusion/step_index.h"

namespace treadle {

void fuse_gradient_sums(std::vector<Step>& steps, std::span<const Tensor> kept, Backend& backend) {
  const StepIndex index(steps, kept);
  for (size_t at = 0; at < steps.size(); ++at) {
    const Node* product = index.node_at(at, "linear_input_gradient");
    const Node* add = index.node_at(at + 1, "add");
    if (product == nullptr || add == nullptr || product->inputs[2].defined()) continue;
    const Tensor& result = product->outputs[0];
    const int side = same_view(add->inputs[0], result) ? 0 : 1;
    const Tensor& other = add->inputs[1 - side];
    if (!index.consumes(add->inputs[side], result) || other.shape() != result.shape()) continue;
    join_steps(steps, at, at + 1, make_node(*product->op, {product->inputs[0], product->inputs[1], other}, {}),
               backend);
  }
}

}  // namespace treadle
