#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "support/errors.h"
#include "support/forward.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/nn/attention.h"
#include "treadle/nn/decoder.h"
#include "treadle/nn/mlp.h"
#include "treadle/nn/random_weights.h"
#include "treadle/ops/elementwise/binary.h"

namespace treadle::testing {
namespace {

constexpr int64_t hidden = 32;
constexpr int64_t vocabulary = 40;

class TestBlock : public Block {
 public:
  TestBlock(const Weights& weights, const AttentionOptions& options)
      : norm_(Norm::rms(weights / "norm", hidden, 1e-5f)),
        attention_(weights, options),
        mlp_(weights, {.hidden = hidden, .intermediate = 48}) {}

  Tensor forward(const Tensor& x, const Batch& batch) const override {
    const Tensor h = x + attention_(norm_(x), batch);
    return h + mlp_(norm_(h), batch);
  }

  CacheSpec cache_spec() const override { return attention_.cache_spec(); }

 private:
  Norm norm_;
  Attention attention_;
  GatedMlp mlp_;
};

class Layers : public ::testing::Test {
 protected:
  Decoder make_decoder(int64_t layers, int64_t window, std::optional<Rope> rope = {}) {
    std::vector<std::unique_ptr<Block>> blocks;
    for (int64_t layer = 0; layer < layers; ++layer) {
      blocks.push_back(std::make_unique<TestBlock>(weights / layer, AttentionOptions{.hidden = hidden,
                                                                                     .heads = 4,
                                                                                     .kv_heads = 2,
                                                                                     .head_width = 16,
                                                                                     .window = window,
                                                                                     .rope = rope,
                                                                                     .cache = layer}));
    }
    return Decoder({.tokens = TokenLayers::load(weights / "embedding", weights / "head",
                                                {.vocabulary = vocabulary, .hidden = hidden}),
                    .blocks = std::move(blocks),
                    .norm = Norm::rms(weights / "norm", hidden, 1e-5f)});
  }

  std::vector<float> last_logits(const Model& model, const std::vector<int32_t>& tokens) {
    const std::vector<float> logits = Sequence(model, *backend, std::ssize(tokens)).forward(tokens);
    return {logits.end() - vocabulary, logits.end()};
  }

  std::shared_ptr<Backend> backend = cpu::make_backend({.threads = 1});
  RandomWeights source{backend, {.seed = 1, .deviation = 0.2f}};
  Weights weights{source};
};

TEST_F(Layers, RandomWeightsAreNormalAndKeyedByName) {
  const auto load = [&](const char* name) { return weights.load({.name = name, .shape = {10000}}).read<float>(); };
  const std::vector<float> values = load("a");
  double sum = 0;
  double squares = 0;
  int within_one_deviation = 0;
  for (const float value : values) {
    sum += value;
    squares += value * value;
    within_one_deviation += std::abs(value) < 0.2f ? 1 : 0;
  }
  EXPECT_NEAR(sum / 10000, 0, 0.01);
  EXPECT_NEAR(std::sqrt(squares / 10000), 0.2, 0.01);
  EXPECT_NEAR(within_one_deviation, 6827, 200);
  EXPECT_TRUE(load("b") != values);
  EXPECT_TRUE(load("a") == values);
  EXPECT_EQ(weights.load({.name = "a", .shape = {2}, .initial = Initial::ones}).read<float>(),
            (std::vector<float>{1, 1}));
}

TEST_F(Layers, LinearTakesItsRowsOfAFusedWeight) {
  const std::vector<float> whole = (weights / "fused").load({.name = "weight", .shape = {6, hidden}}).read<float>();
  const Linear part(weights / "fused", {.in = hidden, .out = 6, .bias = true, .rows = RowRange{2, 5}});
  const std::vector<float> y = part(Tensor::from(std::vector<float>(hidden, 1), {1, hidden}, *backend)).read<float>();
  ASSERT_EQ(y.size(), 3U);
  for (int64_t row = 2; row < 5; ++row) {
    EXPECT_NEAR(y[row - 2], std::accumulate(&whole[row * hidden], &whole[(row + 1) * hidden], 0.0), 1e-5);
  }
}

TEST_F(Layers, AQuerySeesItselfAndTheRestOfItsWindow) {
  const Decoder model = make_decoder(1, 8, Rope(weights, {.width = 16}));
  for (const int length : {7, 8, 9, 17}) {
    const std::vector<int32_t> tokens(length, 1);
    const std::vector<float> unchanged = last_logits(model, tokens);
    for (int place = 0; place < length; ++place) {
      std::vector<int32_t> changed = tokens;
      changed[place] = 2;
      EXPECT_EQ(last_logits(model, changed) != unchanged, place >= length - 8) << place << " of " << length;
    }
  }
}

TEST_F(Layers, OnlyRopeTellsAttentionTheOrderOfEarlierTokens) {
  const auto effect_of_order = [&](const Decoder& model) {
    return worst_error(last_logits(model, {1, 2, 3, 4, 5}), last_logits(model, {4, 3, 2, 1, 5}), vocabulary);
  };
  EXPECT_LT(effect_of_order(make_decoder(1, 0)), 1e-4);
  EXPECT_GT(effect_of_order(make_decoder(1, 0, Rope(weights, {.width = 16}))), 0.02);
  EXPECT_GT(effect_of_order(make_decoder(1, 0, Rope(weights, {.width = 16, .interleaved = true}))), 0.02);
}

TEST_F(Layers, DecoderObservesEachScopeAndComputesOnlyTheRowsAskedFor) {
  const Decoder model = make_decoder(2, 0);
  const std::vector<int32_t> tokens = {3, 1, 4};
  Sequence sequence(model, *backend, 3);
  Batch batch = sequence.append(tokens);
  batch.logit_rows = Tensor::from<int32_t>({2}, {1}, *backend);
  Program program = Program::capture(*backend, [&] { return std::vector{model.forward(batch)}; }, {.observe = true});
  program.run();
  EXPECT_EQ(program.outputs()[0].read<float>(), last_logits(model, tokens));

  std::vector<ScopeName> scopes;
  for (const Observation& observation : program.observations()) scopes.push_back(observation.scope);
  EXPECT_TRUE(scopes == (std::vector<ScopeName>{{"embed"}, {"layer", 0}, {"layer", 1}, {"lm_head"}}));

  batch.cache = batch.cache.first(1);
  EXPECT_ERROR(model.forward(batch), "cache 1", "the batch has 1");
}

TEST_F(Layers, ABlockIsCapturedAsSixSteps) {
  const Decoder model = make_decoder(1, 0, Rope(weights, {.width = 16}));
  Sequence sequence(model, *backend, 1);
  const Batch batch = sequence.append(std::vector{1});
  const Program program = Program::capture(*backend, [&] { return std::vector{model.forward(batch)}; });
  std::vector<std::string_view> ops;
  for (const Step& step : program.steps()) {
    if (step.scope.step == "layer") ops.push_back(step.node.op->name);
  }
  EXPECT_EQ(ops, (std::vector<std::string_view>{"projection", "rope_write_cache", "paged_attention", "projection",
                                                "projection", "projection"}));
}

TEST(Rope, FrequenciesFallGeometrically) {
  const std::vector<float> plain = rope_frequencies({.width = 8, .theta = 10000});
  const std::vector<float> linear = rope_frequencies({.width = 8, .theta = 10000, .scaling = LinearScaling{4}});
  const std::vector<float> each = rope_frequencies({.width = 8, .theta = 10000, .scaling = PairScaling{{1, 2, 3, 4}}});
  for (int pair = 0; pair < 4; ++pair) {
    EXPECT_FLOAT_EQ(plain[pair], std::pow(10.0, -pair));
    EXPECT_FLOAT_EQ(linear[pair], std::pow(10.0, -pair) / 4);
    EXPECT_FLOAT_EQ(each[pair], std::pow(10.0, -pair) / (pair + 1));
  }
  EXPECT_ERROR(rope_frequencies({.width = 7}), "even", "7");
  EXPECT_ERROR(rope_frequencies({.width = 8, .scaling = PairScaling{{1}}}), "needs 4 factors");
}

TEST(Rope, YarnsBlendEndsAtTheWidthsLastIndex) {
  // With a theta of 2, the pairs of 32 turns and of one would be at -1 and 19.
  const std::vector<float> after =
      rope_frequencies({.width = 8, .theta = 2, .scaling = YarnScaling{.factor = 2, .original_length = 170}});
  for (int pair = 0; pair < 4; ++pair) EXPECT_FLOAT_EQ(after[pair], std::pow(2, -pair / 4.0) * (1 - pair / 14.0));
}

TEST(Rope, ScalingKeepsFastPairsAndSlowsSlowOnes) {
  std::mt19937 random(1);
  for (int round = 0; round < 50; ++round) {
    const double factor = 2.0 + static_cast<double>(random() % 30);
    const int64_t length = int64_t{512} << random() % 5;
    const RopeOptions plain = {.width = int64_t{32} << random() % 3,
                               .theta = 1e5 * static_cast<double>(1 + random() % 50)};
    const std::vector<float> before = rope_frequencies(plain);
    for (const RopeScaling& scaling :
         {RopeScaling(Llama3Scaling{factor, length}), RopeScaling(YarnScaling{factor, length})}) {
      const std::vector<float> after =
          rope_frequencies({.width = plain.width, .theta = plain.theta, .scaling = scaling});
      EXPECT_FLOAT_EQ(after.front(), before.front());
      EXPECT_FLOAT_EQ(after.back(), before.back() / factor);
      for (size_t pair = 1; pair < after.size(); ++pair) {
        EXPECT_LE(after[pair] / before[pair], after[pair - 1] / before[pair - 1] * 1.000001);
      }
    }
  }
}

}  // namespace
}  // namespace treadle::testing
