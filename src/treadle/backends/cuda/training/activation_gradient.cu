#include <algorithm>

#include "treadle/backends/cuda/elementwise/activation.cuh"
#include "treadle/backends/cuda/strided.cuh"

namespace treadle::cuda {
namespace {

__device__ float slope_of(Activation function, float x) {
  constexpr float root_of_half = 0.707106781f;
  constexpr float root_of_eight_over_pi = 1.595769122f;
  if (function == Activation::relu) return x > 0 ? 1 : 0;
  if (function == Activation::gelu)
    return 0.5f * erfcf(-x * root_of_half) + x * expf(-0.5f * x * x) * (root_of_eight_over_pi / 4);
  // The others are logistic(gate), alone or times x. `growth` is x times the gate's derivative.
  const bool is_cubic = function == Activation::gelu_tanh;
  const float cubic = 0.044715f * x * x * x;
  const float gate = is_cubic ? root_of_eight_over_pi * (x + cubic) : x;
  const float growth = is_cubic ? root_of_eight_over_pi * (x + 3 * cubic) : x;
  const float ratio = expf(-fabsf(gate));
  const float larger = 1 / (1 + ratio);
  const float both = ratio * larger * larger;  // logistic(gate) logistic(-gate)
  return function == Activation::sigmoid ? both : (gate < 0 ? ratio * larger : larger) + growth * both;
}

struct ActivationSlopes {
  __device__ void operator()(int64_t i) const {
    const float value = x[i];
    const float gradient = given[i];
    of_x[i] = gradient * slope_of(function, value) * (up != nullptr ? up[i] : 1);
    if (up != nullptr) of_up[i] = gradient * activate(function, value);
  }

  Activation function;
  const float* x;
  const float* up;
  const float* given;
  float* of_x;
  float* of_up;
};

}  // namespace

bool activation_gradient_kernel(const Node& node, Kernel& kernel) {
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  kernel.add_launch([node](const Stream& stream) {
    const std::vector<Tensor>& in = node.inputs;
    launch_values(stream, in[0].count(),
                  ActivationSlopes{node.get<Activation>(), data<float>(in[0]), data<float>(in[1]), data<float>(in[2]),
                                   data<float>(node.outputs[0]), data<float>(node.outputs.back())});
  });
  return true;
}

}  // namespace treadle::cuda
