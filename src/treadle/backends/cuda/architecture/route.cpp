#include "treadle/backends/cuda/architecture/route.h"

#include <algorithm>

#include "treadle/backends/cuda/kernel.h"

namespace treadle::cuda {

bool route_kernel(const Node& node, Kernel& kernel) {
  const auto& routing = node.get<RoutingAttributes>();
  if (!std::ranges::all_of(node.inputs, is_dense) || !can_route(node.inputs[0].size(1), routing)) return false;
  kernel.add_launch([node, routing](const Stream& stream) {
    const Tensor& logits = node.inputs[0];
    write_routes({.count = static_cast<int>(logits.size(1)),
                  .chosen = static_cast<int>(routing.chosen),
                  .logits = data<float>(logits),
                  .choice_bias = data<float>(node.inputs[1]),
                  .routing = routing},
                 static_cast<int>(logits.size(0)), data<int32_t>(node.outputs[0]), data<float>(node.outputs[1]),
                 stream);
  });
  return true;
}

}  // namespace treadle::cuda
