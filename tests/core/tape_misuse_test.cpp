// What the tape says to a caller, a rule or a recomputed function that breaks its terms.
#include <gtest/gtest.h>

#include "support/errors.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/core/autograd.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

using Floats = std::vector<float>;
using Tensors = std::vector<Tensor>;

class TapeMisuse : public ::testing::Test {
 protected:
  std::shared_ptr<Backend> backend = cpu::make_backend({.threads = 1});
  Tensor plain = Tensor::from(Floats{1, 2}, {2}, *backend);
  Tensor x = make_parameter(copy(plain));
  Tensor w = make_parameter(copy(plain));
};

TEST_F(TapeMisuse, EachOutputNeedsAGradientOfItsShape) {
  EXPECT_ERROR(gradients(x * x, {x}, {.output_gradients = {plain, plain}}),
               "there are 1 outputs but 2 output gradients");
  EXPECT_ERROR(gradients(x * x, {x}, {.output_gradients = {plain.unsqueeze(0)}}),
               "an output is f32 [2] but its gradient is f32 [1, 2]");
  EXPECT_ERROR(gradients(sum(x).reshape({}), {x}, {.output_gradients = {Tensor()}}), "its gradient is undefined");
}

TEST_F(TapeMisuse, OnlyTapedTensorsHaveGradientsAndOnlyParametersKeepThem) {
  EXPECT_ERROR(gradients(sum(x), {x, plain}), "gradients: input 2, f32 [2], is not taped.");
  EXPECT_ERROR(gradients(sum(x), {x, w}), "does not depend on input 2");
  EXPECT_ERROR(gradient_of(x * 2), "gradient_of: f32 [2] is not a parameter.");
  EXPECT_ERROR(gradient_of(plain), "is not a parameter");
  const Tensor repacked = backend->load_weight(plain.unsqueeze(0), {.use = WeightUse::matrix});
  for (const Tensor& values : {Tensor(), repacked, Tensor::zeros({{32}, DType::q8_0}, *backend)}) {
    EXPECT_ERROR(make_parameter(values), "make_parameter: the values are " + to_string(values));
  }
}

TEST_F(TapeMisuse, ARuleMustGiveAShapeThatItsInputBroadcastsTo) {
  const auto slope_for = [&](const Shape& shape) {
    const auto rule = [&](const Node&, const Tensors&) {
      return Tensors{plain.slice(0, 0, 1).reshape({}).broadcast_to(shape)};
    };
    return gradients(sum(with_gradient("odd", {.inputs = {x}, .outputs = {plain}}, rule)[0]), {x})[0].read<float>();
  };
  EXPECT_EQ(slope_for({3, 2}), (Floats{3, 3}));
  EXPECT_ERROR(slope_for({3}), "odd: its rule gave f32 [3] for input 1, of shape [2].");
  EXPECT_ERROR(slope_for({}), "its rule gave f32 []");
}

TEST_F(TapeMisuse, ARecomputedFunctionMustDoTheSameAgain) {
  for (const bool adds_output : {false, true}) {
    int calls = 0;
    const TensorFunction fickle = [&](const Tensors& in) -> Tensors {
      if (calls++ == 0) return {in[0] * 2};
      return adds_output ? Tensors{in[0] * 2, in[0] * 3} : Tensors{in[0] * w};
    };
    EXPECT_ERROR(backward(sum(recompute(fickle, {x})[0])),
                 "recompute: the function used other tensors the second time.");
  }
}

TEST_F(TapeMisuse, ARecomputedFunctionThatFailsLeavesTheTapeWorking) {
  EXPECT_ERROR(recompute([](const Tensors& in) -> Tensors { return {in[0].reshape({3})}; }, {x}), "reshape");
  const TensorFunction square = [](const Tensors& in) -> Tensors { return {in[0] * in[0]}; };
  EXPECT_FALSE(recompute(square, {plain})[0].requires_gradient());
  EXPECT_EQ(gradients(sum(recompute(square, {x})[0]), {x})[0].read<float>(), (Floats{2, 4}));
  const NoGradient untaped;
  EXPECT_EQ(recompute(square, {x})[0].read<float>(), (Floats{1, 4}));
}

TEST_F(TapeMisuse, EveryGradientIsReportedOnceAndOwnsItsMemory) {
  int reports = 0;
  const Tensor between = x + x;
  const Tensor y = between.reshape({1, 2});
  const Tensors found = joint_gradients({y, y}, {between, x, w},
                                        {.output_gradients = {plain.unsqueeze(0), plain.unsqueeze(0)},
                                         .allow_unused = true,
                                         .on_gradient = [&](const GradientNode*, const Tensor&) { ++reports; }});
  EXPECT_EQ(reports, 3);
  found[0].write(Floats{0, 0});
  found[2].write(Floats{5, 6});
  EXPECT_EQ(found[1].read<float>(), (Floats{4, 8}));
}

}  // namespace
}  // namespace treadle
