// The ops "activation" and "activation_gradient" on mixed operands. A thread takes eight values. The hardware's
// exponential and reciprocal are far finer than bf16, and leave the kernels bound by memory.
#include "treadle/backends/cuda/training/mixed.cuh"
#include "treadle/ops/elementwise/activation.h"

namespace treadle::cuda {
namespace {

struct Point {
  float value;
  float slope;
};

template <Activation function>
__device__ __forceinline__ Point point_at(float x) {
  constexpr float root_of_half = 0.707106781f;
  constexpr float root_of_eight_over_pi = 1.595769122f;
  if constexpr (function == Activation::relu) {
    return {x < 0 ? 0 : x, x > 0 ? 1.0f : 0.0f};
  } else if constexpr (function == Activation::gelu) {
    const float below = 0.5f * erfcf(-x * root_of_half);
    return {x * below, below + x * __expf(-0.5f * x * x) * (root_of_eight_over_pi / 4)};
  } else {
    // The logistic function of a gate, alone or times x. `growth` is x times the gate's derivative.
    constexpr float linear = function == Activation::gelu_tanh ? root_of_eight_over_pi : 1;
    constexpr float cubic = function == Activation::gelu_tanh ? root_of_eight_over_pi * 0.044715f : 0;
    const float gate = cubic == 0 ? x : x * (linear + cubic * x * x);
    const float growth = cubic == 0 ? x : x * (linear + 3 * cubic * x * x);
    const float open = __fdividef(1, 1 + __expf(-gate));
    const float both = open - open * open;
    return function == Activation::sigmoid ? Point{open, both} : Point{x * open, open + growth * both};
  }
}

struct Operands {
  Mixed<8> x;
  Mixed<8> up;
  Mixed<8> given;
  Mixed<8> result;  // or x's gradient
  Mixed<8> of_up;
};

template <Activation function, bool Backward>
struct Pieces : Operands {
  __device__ void operator()(int64_t piece) const {
    const int64_t at = piece * 8;
    const Mixed<8>::Piece loaded[] = {x.load(at), up.present() ? up.load(at) : Mixed<8>::Piece{},
                                      Backward ? given.load(at) : Mixed<8>::Piece{}};
    float values[8];
    float ups[8];
    float gradients[8];
    x.unpack(values, loaded[0]);
    up.unpack(ups, loaded[1]);
    given.unpack(gradients, loaded[2]);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const Point point = point_at<function>(values[i]);
      values[i] = (Backward ? gradients[i] * point.slope : point.value) * (up.present() ? ups[i] : 1);
      gradients[i] *= point.value;
    }
    result.write(at, values);
    if (Backward && up.present()) of_up.write(at, gradients);
  }
};

template <bool Backward>
bool add_pieces(const Node& node, Kernel& kernel) {
  if (!has_narrow_operand(node)) return false;
  kernel.add_launch([node](const Stream& stream) {
    const std::vector<Tensor>& in = node.inputs;
    const Operands operands = {in[0], in[1], in.back(), node.outputs[0], node.outputs.back()};
    const auto run = [&](const auto& work) { launch_values(stream, in[0].count() / 8, work); };
    switch (node.get<Activation>()) {
      case Activation::silu: return run(Pieces<Activation::silu, Backward>{operands});
      case Activation::gelu: return run(Pieces<Activation::gelu, Backward>{operands});
      case Activation::gelu_tanh: return run(Pieces<Activation::gelu_tanh, Backward>{operands});
      case Activation::relu: return run(Pieces<Activation::relu, Backward>{operands});
      case Activation::sigmoid: return run(Pieces<Activation::sigmoid, Backward>{operands});
    }
  });
  return true;
}

}  // namespace

bool mixed_activation_kernel(const Node& node, Kernel& kernel) { return add_pieces<false>(node, kernel); }
bool mixed_activation_gradient_kernel(const Node& node, Kernel& kernel) { return add_pieces<true>(node, kernel); }

}  // namespace treadle::cuda
