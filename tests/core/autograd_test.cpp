// The tape itself, against derivatives worked out by hand. tests/ops checks each op's rule.
#include "treadle/core/autograd.h"

#include <gtest/gtest.h>

#include "support/errors.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/core/program.h"
#include "treadle/core/transfer.h"
#include "treadle/ops/elementwise/activation.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/linalg/linear.h"
#include "treadle/ops/reduce/norm.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/training/accumulate.h"

namespace treadle {
namespace {

using Floats = std::vector<float>;
using Tensors = std::vector<Tensor>;

Tensor total(const Tensor& x) { return sum(contiguous(x).reshape({-1})); }
Floats slope(const Tensor& y, const Tensor& x) { return gradients(total(y), {x})[0].read<float>(); }

class AutogradTest : public ::testing::Test {
 protected:
  Tensor values(const Floats& numbers) const { return Tensor::from(numbers, {std::ssize(numbers)}, *backend); }

  std::shared_ptr<Backend> backend = cpu::make_backend({.threads = 2});
  Tensor x = make_parameter(values({1, 2, 3}));
  Tensor w = make_parameter(values({4, 5, 6}));
};

TEST_F(AutogradTest, SumsOverEveryPathAlsoToAValueBetween) {
  const Tensor product = x * w;
  const Tensors found = gradients(total(product * x + x), {x, w, product});
  EXPECT_EQ(found[0].read<float>(), (Floats{9, 21, 37}));
  EXPECT_EQ(found[1].read<float>(), (Floats{1, 4, 9}));
  EXPECT_EQ(found[2].read<float>(), (Floats{1, 2, 3}));
}

TEST_F(AutogradTest, EachGradientHasItsOwnMemory) {
  const Tensor seed = values({1, 0, -1});
  const Tensors found = gradients(x + w, {x, w}, {.output_gradients = {seed}});
  EXPECT_EQ(found[1].read<float>(), (Floats{1, 0, -1}));
  EXPECT_NE(found[0].storage(), found[1].storage());
  EXPECT_NE(found[0].storage(), seed.storage());
  EXPECT_NE(found[1].storage(), seed.storage());
}

TEST_F(AutogradTest, ViewsDifferentiate) {
  const Tensor grid = make_parameter(values({1, 2, 3, 4, 5, 6}));
  const Tensor matrix = grid.reshape({2, 3});
  EXPECT_EQ(slope(matrix.transpose(0, 1).unsqueeze(1) * values({1, 10}), grid), (Floats{1, 1, 1, 10, 10, 10}));
  EXPECT_EQ(slope(total(matrix.slice(1, 1, 3)) + total(matrix.slice(1, 0, 2)) + total(matrix.slice(0, 1, 2)), grid),
            (Floats{1, 2, 1, 2, 3, 2}));
  EXPECT_EQ(slope(x.broadcast_to({4, 2, 3}), x), (Floats{8, 8, 8}));
  EXPECT_EQ(slope(grid.as_strided({3, 2}, {1, 1}, 1) * values({1, 10}), grid), (Floats{0, 1, 11, 11, 10, 0}));
  EXPECT_EQ(slope(x.broadcast_to({2, 3}).as_strided({2}, {2}), x), (Floats{1, 0, 1}));
  EXPECT_ERROR(slope(x.slice(0, 0, 1).as_strided({3}, {1}), x), "as_strided", "outside its source");
}

TEST_F(AutogradTest, AGradientReturnsAcrossDevices) {
  const auto other = cpu::make_backend({.threads = 1});
  EXPECT_EQ(slope(x.to(*other) * 2, x), (Floats{2, 2, 2}));
  Program program = Program::capture(*backend, [&] { return gradients(total(transfer(x * x, *other) * 2), {x}); });
  program.run();
  EXPECT_EQ(&program.outputs()[0].backend(), backend.get());
  EXPECT_EQ(program.outputs()[0].read<float>(), (Floats{4, 8, 12}));
}

TEST_F(AutogradTest, BackwardAccumulatesAndReportsTheLastLayerFirst) {
  std::vector<const GradientNode*> order;
  backward(total(x * 2 * w), {.on_gradient = [&](const GradientNode* node, const Tensor&) { order.push_back(node); }});
  EXPECT_EQ(order, (std::vector<const GradientNode*>{w.gradient_node().get(), x.gradient_node().get()}));
  backward(total(x));
  EXPECT_EQ(gradient_of(x).read<float>(), (Floats{9, 11, 13}));
  clear_gradient(x);
  EXPECT_EQ(gradient_of(x).read<float>(), (Floats{0, 0, 0}));
}

TEST_F(AutogradTest, ACapturedStepTrainsOnEveryRun) {
  Program step = Program::capture(*backend, [&] {
    const Tensor loss = total(x * x);
    backward(loss);
    const NoGradient untaped;
    accumulate(x, gradient_of(x) * -0.25);
    clear_gradient(x);
    return Tensors{loss};
  });
  for (const float loss : {14.0f, 3.5f, 0.875f}) {
    step.run();
    EXPECT_EQ(step.outputs()[0].read<float>(), Floats{loss});
  }
}

TEST_F(AutogradTest, FusionAndRecomputationChangeNoBit) {
  constexpr int64_t width = 256;  // a narrower layer's activations are smaller than its kernels' padded workspaces
  Floats numbers(width * width);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = 0.01f * static_cast<float>(i % 7) - 0.03f;
  const Tensor matrix = make_parameter(Tensor::from(numbers, {width, width}, *backend));
  const Tensor frozen = backend->load_weight(matrix.detach(), {.use = WeightUse::values});
  const Tensor row = make_parameter(Tensor::from(Floats(numbers.begin(), numbers.begin() + width), {width}, *backend));
  const TensorFunction block = [&](const Tensors& in) -> Tensors {
    const Tensor normed = rms_norm(in[0], row, 1e-5f);
    return {in[0] + activate(linear(normed, matrix), Activation::silu, linear(normed, frozen))};
  };
  const auto run = [&](bool again) {
    Tensors h = {row.unsqueeze(0).broadcast_to({width, width}) + 1};
    for (int layer = 0; layer < 8; ++layer) h = again ? recompute(block, h) : block(h);
    return gradients(total(h[0]), {row, matrix});
  };
  const Tensors eager = run(false);
  Program kept = Program::capture(*backend, [&] { return run(false); });
  Program recomputed = Program::capture(*backend, [&] { return run(true); });
  kept.run();
  recomputed.run();
  for (const Tensors& found : {run(true), kept.outputs(), recomputed.outputs()}) {
    for (size_t i = 0; i < eager.size(); ++i) EXPECT_EQ(found[i].read<float>(), eager[i].read<float>()) << i;
  }
  EXPECT_LT(recomputed.arena_bytes(), kept.arena_bytes() * 2 / 3);
}

TEST_F(AutogradTest, RecomputationNestsAndSeesWhatItCaptures) {
  const Tensor scale = w * 2;
  const TensorFunction inner = [&](const Tensors& in) -> Tensors { return {in[0] * scale, x * 7, in[0]}; };
  const Tensor y = recompute([&](const Tensors& in) -> Tensors { return {recompute(inner, in)[0] * in[0]}; }, {x})[0];
  const Tensors found = gradients(total(y), {x, w});
  EXPECT_EQ(found[0].read<float>(), (Floats{16, 40, 72}));
  EXPECT_EQ(found[1].read<float>(), (Floats{2, 8, 18}));
}

TEST_F(AutogradTest, ChangingASavedTensorIsAnError) {
  const Tensor factor = values({1, 1, 1});
  Program change = Program::capture(*backend, [&] {
    accumulate(factor, factor);
    return Tensors{};
  });
  const std::function<void()> ways[] = {[&] { factor.write(Floats{2, 2, 2}); }, [&] { clear_sum(factor); },
                                        [&] { change.run(); }};
  for (const auto& way : ways) {
    const Tensor product = x * factor;
    const Tensor added = x + factor;
    const Tensor again = recompute([&](const Tensors& in) -> Tensors { return {in[0] + factor}; }, {x})[0];
    way();
    EXPECT_ERROR(slope(product, x), "multiply", "changed in place");
    EXPECT_ERROR(slope(again, x), "recompute", "changed in place");
    EXPECT_EQ(slope(added, x), (Floats{1, 1, 1})) << "A sum's rule reads nothing.";
  }
}

TEST_F(AutogradTest, APassCannotReadAFinishedCapturesArena) {
  Tensor loss;
  Program program = Program::capture(*backend, [&] { return Tensors{loss = total(x * w * x)}; });
  program.run();
  EXPECT_FALSE(program.outputs()[0].requires_gradient());
  EXPECT_ERROR(backward(loss), "multiply", "changed in place");
}

TEST_F(AutogradTest, NoGradientIsDropped) {
  static const Op& ruleless = register_op({.name = "test_ruleless", .infer = [](const Node& node) {
                                             return std::vector<TensorSpec>{{node.inputs[0].shape()}};
                                           }});
  EXPECT_ERROR(dispatch(ruleless, {x}), "test_ruleless", "no gradient");
  const auto forgetful = [](const Node&, const Tensors& dy) { return dy; };
  const Tensor y = with_gradient("forgetful", {.inputs = {x, w}, .outputs = {values({0, 0, 0})}}, forgetful)[0];
  EXPECT_ERROR(backward(total(y)), "forgetful", "input 2");
  EXPECT_ERROR(accumulate(x, w), "accumulate", "NoGradient");
  EXPECT_ERROR(gradients(total(x), {w}), "does not depend", "allow_unused");
  EXPECT_EQ(gradients(total(x), {w}, {.allow_unused = true})[0].read<float>(), (Floats{0, 0, 0}));
  EXPECT_ERROR(backward(x * 2), "must be one value");
  EXPECT_ERROR(make_parameter(arange(2, *backend)), "must be floats");
  const NoGradient untaped;
  EXPECT_ERROR(backward(total(x * 2)), "depends on no parameter");
}

TEST_F(AutogradTest, PutIsTapedThroughItsOwnTensorOnly) {
  Tensor target = full({{3}}, 0, *backend);
  const Tensor alias = target;
  const Tensor indices = Tensor::from<int32_t>({2, 0, 2}, {3}, *backend);
  EXPECT_ERROR(put(alias, indices, x), "put", "in place");
  put(target, indices, x);
  EXPECT_EQ(slope(target * w, x), (Floats{0, 4, 6}));
  EXPECT_ERROR(alias * w, "another Tensor");
}

TEST_F(AutogradTest, APassFreesWhatItHasUsed) {
  std::weak_ptr<Storage> late;
  const Tensor loss = [&] {
    const Tensor between = x * x * w;
    late = between.storage();
    return total(between * between);
  }();
  backward(loss, {.keep_tape = true});
  EXPECT_FALSE(late.expired());
  backward(loss, {.on_gradient = [&](const GradientNode*, const Tensor&) { EXPECT_TRUE(late.expired()); }});
  EXPECT_ERROR(backward(loss), "keep_tape");
}

TEST_F(AutogradTest, ADeepTapeNeedsNoStackAndLeavesNothing) {
  std::weak_ptr<GradientNode> first;
  {
    Tensor y = x * 2;
    first = y.gradient_node();
    for (int i = 0; i < 100'000; ++i) y = y.transpose(0, 0);
    EXPECT_EQ(slope(y, x), (Floats{2, 2, 2}));
  }
  EXPECT_TRUE(first.expired());
}

}  // namespace
}  // namespace treadle
