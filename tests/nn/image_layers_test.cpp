#include <algorithm>

#include "support/errors.h"
#include "support/recorded.h"
#include "treadle/core/autograd.h"
#include "treadle/core/program.h"
#include "treadle/nn/channel_norm.h"
#include "treadle/nn/convolution.h"
#include "treadle/nn/new_parameters.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/training/dropout.h"
#include "treadle/ops/window/pool.h"

namespace treadle {
namespace {

using Floats = std::vector<float>;

class ImageLayers : public ::testing::Test {
 protected:
  /// Gives the layer that was made under `name` PyTorch's weights, and compares its result and all its gradients.
  void expect_as_pytorch(const std::string& name, const std::function<Tensor(const Tensor&)>& layer) {
    std::vector<std::string> names = {name + ".x"};
    std::vector<Tensor> inputs = {make_parameter(recorded[name + ".x"])};
    for (const auto& [key, tensor] : source.tensors()) {
      if (!key.starts_with(name + ".")) continue;
      tensor.write(recorded[key].read<float>());
      if (!tensor.requires_gradient()) continue;
      names.push_back(key);
      inputs.push_back(tensor);
    }
    const Tensor y = layer(inputs[0]);
    recorded.expect(name + ".y", y);
    const std::vector<Tensor> slopes = gradients(y, inputs, {.output_gradients = {recorded[name + ".dy"]}});
    for (size_t i = 0; i < names.size(); ++i) recorded.expect(names[i] + ".gradient", slopes[i]);
  }

  Tensor ones(const Shape& shape) const { return full({shape}, 1, recorded.backend()); }

  testing::Recorded recorded{"layers/expected.safetensors"};
  NewParameters source{recorded.backend()};
  Weights weights{source};
};

TEST_F(ImageLayers, ConvolutionsMatchPyTorch) {
  expect_as_pytorch(
      "conv1d", Conv1d(weights / "conv1d", {.in = 4, .out = 6, .stride = 2, .padding = 3, .dilation = 2, .groups = 2}));
  expect_as_pytorch(
      "conv2d", Conv2d(weights / "conv2d",
                       {.in = 4, .out = 3, .size = {3, 2}, .stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 3}}));
  expect_as_pytorch("depthwise",
                    Conv2d(weights / "depthwise", {.in = 4, .out = 4, .padding = 1, .groups = 4, .bias = false}));
}

TEST_F(ImageLayers, PoolsMatchPyTorchAmongTies) {
  expect_as_pytorch("max_pool1d", [](const Tensor& x) { return max_pool1d(x, {3, 2, 1}); });
  expect_as_pytorch("max_pool2d", [](const Tensor& x) { return max_pool2d(x, {{3, 2}, Extent(2, 1), 1}); });
  expect_as_pytorch("average_pool1d", [](const Tensor& x) { return average_pool1d(x); });
  expect_as_pytorch("average_pool2d", [](const Tensor& x) { return average_pool2d(x, {3, 2, {1, 0}}); });
}

TEST_F(ImageLayers, NormsMatchPyTorchInTrainingAndAfterIt) {
  expect_as_pytorch("group_norm", GroupNorm(weights / "group_norm", 4, {.groups = 2}));
  for (const std::string name : {"batch_norm", "flat_batch_norm"}) {
    const BatchNorm norm(weights / name, 4, {.momentum = name == "batch_norm" ? 0.3 : 0.1});
    expect_as_pytorch(name, [&](const Tensor& x) { return norm.train(x); });
    recorded.expect(name + ".predicted", norm(recorded[name + ".x"]));
  }
}

TEST_F(ImageLayers, RefuseWhatDoesNotFit) {
  const Tensor x = ones({1, 4, 3, 3});
  EXPECT_ERROR(Conv2d(weights / "a", {.in = 4, .out = 3, .groups = 2}), "2 groups");
  EXPECT_ERROR(conv2d(x, ones({2, 3, 1, 1})), "x has 4 channels");
  EXPECT_ERROR(conv2d(x, ones({2, 4, 3, 3}), {}, {.dilation = 2}), "spans 5 by 5", "3 by 3");
  EXPECT_ERROR(conv2d(x, ones({2, 4, 1, 1}), {}, {.stride = 0}), "conv2d: the stride");
  EXPECT_ERROR(conv1d(x, ones({2, 4, 1})), "conv1d: x");
  EXPECT_ERROR(max_pool2d(x, {.padding = 2}), "more than half");
  EXPECT_ERROR(GroupNorm(weights / "b", 4, {.groups = 3})(x), "3 groups");
  EXPECT_ERROR(BatchNorm(weights / "c", 4).train(ones({1, 4})), "two values");
  EXPECT_ERROR(dropout(x, Tensor::zeros({{1}, DType::i32}, recorded.backend()), {.rate = 1}), "below 1");
}

TEST_F(ImageLayers, DropoutFollowsSeedLayerAndStepAlone) {
  const Tensor x = ones({4000});
  const Tensor step = Tensor::zeros({{1}, DType::i32}, recorded.backend());
  const Floats first = dropout(x, step, {.rate = 0.2}).read<float>();
  EXPECT_NEAR(std::ranges::count(first, 1.25f), 3200, 100);  // four deviations
  EXPECT_EQ(std::ranges::count(first, 1.25f) + std::ranges::count(first, 0.0f), 4000);
  EXPECT_NE(dropout(x, step, {.rate = 0.2, .seed = uint64_t{1} << 40}).read<float>(), first);
  EXPECT_NE(dropout(x, step, {.rate = 0.2, .layer = 1}).read<float>(), first);
  EXPECT_EQ(dropout(x, {}, {}).read<float>(), x.read<float>());
  Program program = Program::capture(recorded.backend(), [&] { return std::vector{dropout(x, step, {.rate = 0.2})}; });
  for (const int32_t number : {1, 0}) {
    step.write<int32_t>({number});
    program.run();
    EXPECT_EQ(program.outputs()[0].read<float>() == first, number == 0);
  }
}

TEST_F(ImageLayers, InitializersHavePyTorchsDistributions) {
  using namespace initializers;
  const std::map<std::string, Initializer> all = {
      {"xavier_uniform", xavier_uniform(2)},       {"xavier_normal", xavier_normal()},
      {"kaiming_uniform", kaiming_uniform()},      {"kaiming_normal", kaiming_normal()},
      {"truncated_normal", truncated_normal(0.5)}, {"orthogonal", orthogonal(3)}};
  RandomGenerator random(1, recorded.backend());
  for (const auto& [name, initializer] : all) {
    Floats values = initializer({60, 40, 3, 3}, random).read<float>();
    std::sort(values.begin(), values.end());
    const Floats wanted = recorded[name].read<float>();
    int i = 0;
    for (const size_t percent : {1, 20, 50, 80, 99}) {
      EXPECT_NEAR(values[values.size() * percent / 100], wanted[i++], 0.04 * wanted.back()) << name;
    }
  }
  EXPECT_ERROR(xavier_normal()({5}, random), "[out, in, ...]");
}

TEST_F(ImageLayers, OrthogonalWeightsAreSoEitherWayUp) {
  RandomGenerator random(1, recorded.backend());
  for (const Tensor& wide :
       {initializers::orthogonal()({3, 7}, random), initializers::orthogonal()({7, 3}, random).transpose(0, 1)}) {
    const Floats gram = matmul(wide, wide.transpose(0, 1)).read<float>();
    for (int i = 0; i < 9; ++i) EXPECT_NEAR(gram[i], i % 4 == 0, 1e-6);
  }
}

TEST_F(ImageLayers, NewParametersDependOnSeedAndNameAlone) {
  const WeightRequest a = {.name = "a", .shape = {3, 2}};
  const Floats other = source.load({.name = "b", .shape = {3, 2}}).read<float>();
  const Tensor first = source.load(a);
  EXPECT_TRUE(is_parameter(first));
  EXPECT_EQ(source.load(a).storage(), first.storage());
  EXPECT_NE(first.read<float>(), other);
  EXPECT_EQ(NewParameters(recorded.backend()).load(a).read<float>(), first.read<float>());
  EXPECT_NE(NewParameters(recorded.backend(), 1).load(a).read<float>(), first.read<float>());
  EXPECT_ERROR(source.load({.name = "a", .shape = {6}}), "[6]");
}

}  // namespace
}  // namespace treadle
