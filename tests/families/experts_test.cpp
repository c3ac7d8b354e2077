// What the family suite cannot show of experts: their stored forms, and how they run.
#include "treadle/nn/experts.h"

#include <gtest/gtest.h>

#include <numeric>

#include "families/family_case.h"
#include "support/errors.h"
#include "support/forward.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/backends/cuda/cuda_backend.h"
#include "treadle/models/checkpoint_weights.h"
#include "treadle/models/expert_tensors.h"
#include "treadle/models/families/gpt_oss_tensors.h"
#include "treadle/nn/random_weights.h"
#include "treadle/ops/architecture/mixture.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/reduce/norm.h"

namespace treadle::testing {
namespace {

TEST(Mxfp4, GivesTheLogitsOfTheFloatsThatItStandsFor) {
  FamilyCase family("gpt_oss");
  const auto unrounded = cpu::make_backend({.threads = 1, .primitives_only = true});
  std::vector<std::vector<float>> fused;
  for (const char* file : {"mxfp4", "mxfp4/model.gguf"}) {
    EXPECT_LT(family.error(family.load_file(family.folder / file, {.backend = unrounded, .kv_type = DType::f32})),
              0.005);
    EXPECT_EQ(family.notes, "");
    const LoadedModel model = family.load_file(family.folder / file);
    EXPECT_LT(family.error(model), 0.05) << "with activations of 8 bits";
    fused.push_back(prompt_logits(model, {family.tokens})[0]);
    EXPECT_TRUE(prompt_logits(model, {family.tokens}, {.step_tokens = 1})[0] == fused.back());
  }
  EXPECT_TRUE(fused[0] == fused[1]);
}

TEST(Mxfp4, IsRefusedInAFamilyThatDoesNotStoreIt) {
  const Json edits = Json::Object{{"quantization_config", Json::Object{{"quant_method", "mxfp4"}}}};
  EXPECT_ERROR(FamilyCase("mixtral").load(edits), "quant_method", "mxfp4");
}

class StoredExperts : public ::testing::Test {
 protected:
  /// Its values count up from `first`.
  void add(const std::string& part, const Shape& shape, float first = 0, DType dtype = DType::f32) {
    const Tensor data = Tensor::on_host({shape, dtype});
    std::vector<float> values(data.count());
    std::iota(values.begin(), values.end(), first);
    if (dtype == DType::f32) data.write(values);
    checkpoint.add(
        prefix + part,
        {.name = prefix + part, .shape = shape, .format = std::string(name(dtype)), .file = "weights", .data = data});
  }

  std::vector<float> load(const std::string& part, const Shape& shape) {
    return CheckpointWeights(checkpoint, *backend, {}).load({.name = prefix + part, .shape = shape}).read<float>();
  }

  const std::string prefix = "layers.0.mlp.experts.";
  std::shared_ptr<Backend> backend = cpu::make_backend({.threads = 1});
  Checkpoint checkpoint = {.source = "weights", .config = {Json::Object{{"num_hidden_layers", 1}}, "config.json"}};
};

TEST_F(StoredExperts, AreStackedByNumberNotByName) {
  for (int expert = 0; expert < 11; ++expert)
    add(std::to_string(expert) + ".w2.weight", {1, 1}, static_cast<float>(expert));
  stack_experts(checkpoint);
  EXPECT_EQ(load("down_proj.weight", {11, 1}), (std::vector<float>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10}));
  EXPECT_ERROR(load("down_proj.weight", {12, 1}), "experts.0.w2.weight", "stack of 11 experts", "[12, 1]");
}

TEST_F(StoredExperts, AreSplitWhereTheGateLiesAboveTheUpProjection) {
  add("gate_up_proj", {2, 2, 2});
  stack_experts(checkpoint);
  EXPECT_EQ(load("gate_proj.weight", {2, 2}), (std::vector<float>{0, 1, 4, 5}));
  EXPECT_EQ(load("up_proj.weight", {2, 2}), (std::vector<float>{2, 3, 6, 7}));
}

TEST_F(StoredExperts, NameTheOneThatIsMissing) {
  for (const char* part : {"0.up_proj.weight", "2.up_proj.weight"}) add(part, {2, 2});
  EXPECT_ERROR(stack_experts(checkpoint), "experts.2.up_proj.weight", "expert 1", "incomplete");
}

TEST_F(StoredExperts, MustBeAlike) {
  add("0.up_proj.weight", {2, 2});
  add("1.up_proj.weight", {2, 2}, 0, DType::bf16);
  EXPECT_ERROR(stack_experts(checkpoint), "experts.1.up_proj.weight is bf16", "f32");
}

TEST_F(StoredExperts, NeedAScaleForEachBlock) {
  add("down_proj_blocks", {2, 4, 1, 16}, 0, DType::u8);
  Checkpoint unscaled = checkpoint;
  EXPECT_ERROR(families::unfuse_gpt_oss_experts(unscaled), "down_proj_scales", "incomplete");
  add("down_proj_scales", {2, 3, 1}, 0, DType::u8);
  EXPECT_ERROR(families::unfuse_gpt_oss_experts(checkpoint), "down_proj_scales is u8 [2, 3, 1]");
}

TEST_F(StoredExperts, AreQuantizedAtLoadButTheirRouterIsNot) {
  add("router.weight", {2, 32});
  CheckpointWeights source(checkpoint, *backend, DType::q4_0);
  const Router router(Weights(source) / (prefix + "router"), {.hidden = 32, .experts = 2, .routing = {.chosen = 2}});
  std::vector<float> x(32);
  x[0] = 1.0f / 32;  // so that the logits are 0 and 1, which four bits would not hold
  EXPECT_NEAR(router(Tensor::from(x, {1, 32}, *backend)).weights.read<float>()[0], 1 / (1 + std::exp(-1.0)), 1e-6);
  EXPECT_EQ(source.load({.name = prefix + "router.weight", .shape = {2, 32}, .use = WeightUse::matrix}).dtype(),
            DType::q4_0);
}

std::vector<std::shared_ptr<Backend>> backends() {
  std::vector<std::shared_ptr<Backend>> all = {cpu::make_backend({.threads = 1})};
  if (!cuda::why_unusable()) all.push_back(cuda::make_backend());
  return all;
}

constexpr int64_t hidden = 32;

MixtureOptions small_mixture() {
  return {.hidden = hidden, .intermediate = 16, .experts = 4, .routing = {.chosen = 2}};
}

TEST(Experts, RefuseAChoiceThatIsNoExpert) {
  for (const auto& backend : backends()) {
    RandomWeights source(backend);
    const Experts experts(Weights(source), small_mixture());
    for (const int64_t tokens : {1, 9}) {
      const Routes routes = {.experts = Tensor::from(std::vector<int32_t>(2 * tokens, 4), {tokens, 2}, *backend),
                             .weights = Tensor::zeros({{tokens, 2}}, *backend)};
      EXPECT_ERROR(experts(Tensor::zeros({{tokens, hidden}}, *backend), routes).read<float>(), "expert_mlp", "index 4");
    }
  }
}

TEST(Experts, RefuseRoutingThatCannotBeDone) {
  const auto backend = cpu::make_backend({.threads = 1});
  const Tensor logits = Tensor::zeros({{1, 6}}, *backend);
  EXPECT_ERROR(route(logits, {}, {.chosen = 7}), "route", "7 of 6");
  EXPECT_ERROR(route(logits, {}, {.groups = 4}), "route", "4 equal groups of 6");
  EXPECT_ERROR(route(logits, {}, {.chosen = 3, .groups = 3}), "route", "3 of 2");
  EXPECT_ERROR(route(logits, {}, {.groups = 6, .group_terms = 2}), "route", "best 2");
}

TEST(Experts, DecodeAsOneStepOnCudaWithTheNormAndTheResidual) {
  if (const auto reason = cuda::why_unusable()) GTEST_SKIP() << *reason;
  std::vector<std::vector<float>> results;
  for (const auto& backend : backends()) {
    RandomWeights source(backend, {.deviation = 0.3f});
    const MixtureOfExperts mixture(Weights(source), small_mixture());
    const Tensor x = source.load({.name = "x", .shape = {2, hidden}});
    const Tensor scales = source.load({.name = "scales", .shape = {hidden}});
    Program program =
        Program::capture(*backend, [&] { return std::vector{x + mixture(rms_norm(x, scales, 0.01f), Batch{})}; });
    EXPECT_EQ(program.steps().size() == 1, backend->name() == "cuda");
    program.run();
    results.push_back(program.outputs()[0].read<float>());
  }
  EXPECT_LT(worst_error(results[1], results[0], hidden), 1e-4);
}

/// One token's kernel passes values through memory that still holds those of the token before.
TEST(Experts, KeepNothingFromOneTokenToTheNextOnCuda) {
  if (const auto reason = cuda::why_unusable()) GTEST_SKIP() << *reason;
  const auto backend = cuda::make_backend();
  const auto drawn = [](const std::string& name, const Shape& shape) {
    return draw_weight({.name = name, .shape = shape}, {.deviation = 0.3f});
  };
  const auto matrix = [&](const std::string& name, int64_t rows, std::optional<DType> format) {
    const Tensor values = Tensor::on_host({{rows, hidden}, DType::f32});
    values.write(drawn(name, values.shape()));
    return StackedLinear{backend->load_weight(values, {.use = WeightUse::matrix, .quantize = format})};
  };
  const auto stack = [&](const std::string& name) { return matrix(name, 8 * hidden, DType::q4_0); };
  const Tensor x = Tensor::zeros({{1, hidden}}, *backend);
  const Mixture parts = {.x = x,
                         .router = matrix("router", 8, std::nullopt),
                         .routing = {.chosen = 3},
                         .layers = {stack("gate"), stack("up"), stack("down"), {.count = 8}}};
  const auto mix = [node = parts.node()] { return dispatch(*node.op, node.inputs, node.attributes); };
  Program replayed = Program::capture(*backend, mix);
  for (int token = 0; token < 6; ++token) {
    x.write(drawn(std::to_string(token), x.shape()));
    replayed.run();
    EXPECT_EQ(replayed.outputs()[0].read<float>(), mix()[0].read<float>()) << token;
  }
}

}  // namespace
}  // namespace treadle::testing
