#include "support/sampling.h"

#include <gtest/gtest.h>

#include <limits>
#include <set>

#include "engine/models.h"
#include "support/errors.h"

namespace treadle::testing {
namespace {

using Tokens = std::vector<TokenId>;

/// A model that gives these logits whatever it has seen.
LoadedModel constant_model(const std::vector<float>& logits, int64_t context = 64) {
  return table_model(std::vector(logits.size(), logits), context);
}

Tokens generate(const LoadedModel& model, const Tokens& prompt, const GenerateOptions& options) {
  return Engine(model).generate(prompt, options).wait().tokens;
}

TEST(Sampling, FrequenciesFollowTheFloat64Distribution) {
  const std::vector<float> logits = {0.3f, 2, -1, 1.2f, 0.9f, -0.4f, 1.7f, 0};
  // Chi-squared exceeds these once in a thousand times, by degrees of freedom.
  const std::vector<double> limits = {0, 10.83, 13.82, 16.27, 18.47, 20.52, 22.46, 24.32};
  constexpr int draws = 1500;
  for (const Filters& filters : {Filters{},
                                 {.temperature = 0.6, .top_k = 5},
                                 {.temperature = 1.5, .top_p = 0.8},
                                 {.min_p = 0.2},
                                 {.temperature = 2, .top_k = 6, .top_p = 0.8, .min_p = 0.5}}) {
    std::vector<double> counts(logits.size());
    const GenerateOptions options = {.max_tokens = draws,
                                     .temperature = filters.temperature,
                                     .top_k = filters.top_k,
                                     .top_p = filters.top_p,
                                     .min_p = filters.min_p,
                                     .seed = 5};
    for (const TokenId id : generate(constant_model(logits, 2048), {1}, options)) ++counts.at(id);
    const std::vector<double> p = sampled_distribution({logits.begin(), logits.end()}, filters);
    double chi_squared = 0;
    int freedom = -1;
    for (size_t id = 0; id < p.size(); ++id) {
      EXPECT_EQ(counts[id] == 0, p[id] == 0) << id;
      if (p[id] == 0) continue;
      chi_squared += std::pow(counts[id] - draws * p[id], 2) / (draws * p[id]);
      ++freedom;
    }
    EXPECT_LT(chi_squared, limits.at(freedom)) << "temperature " << filters.temperature;
  }
}

TEST(Sampling, ADrawDependsOnTheWholeSeedAndThePosition) {
  const LoadedModel model = constant_model(std::vector<float>(50));
  const auto draw = [&](const Tokens& prompt, uint64_t seed) {
    return generate(model, prompt, {.max_tokens = 12 - std::ssize(prompt), .temperature = 1, .seed = seed});
  };
  const Tokens first = draw({1}, 9);
  EXPECT_EQ(draw({4, 5, 6}, 9), Tokens(first.begin() + 2, first.end()));
  EXPECT_NE(draw({1}, 10), first);
  EXPECT_NE(draw({1}, 9 + (uint64_t{1} << 32)), first);
}

TEST(Sampling, AnUnseededRequestDrawsASeedThatRepeatsIt) {
  Engine engine(constant_model(std::vector<float>(50)));
  const Result first = engine.generate(Tokens{1}, {.max_tokens = 12, .temperature = 1}).wait();
  EXPECT_NE(engine.generate(Tokens{1}, {.max_tokens = 12, .temperature = 1}).wait().tokens, first.tokens);
  EXPECT_EQ(engine.generate(Tokens{1}, {.max_tokens = 12, .temperature = 1, .seed = first.seed}).wait().tokens,
            first.tokens);
}

TEST(Sampling, UnsetOptionsComeFromTheCheckpoint) {
  const auto seen = [](const SamplingDefaults& defaults, GenerateOptions options = {}) {
    const LoadedModel model = constant_model({1, 0.9f, 0.8f, 0.7f});
    options.seed = 1;
    const Tokens tokens = generate(with_text(model, [&](TextConfig& text) { text.sampling = defaults; }), {0}, options);
    return std::set(tokens.begin(), tokens.end()).size();
  };
  EXPECT_EQ(seen({}), 1U);
  EXPECT_EQ(seen({.temperature = 1}), 4U);
  EXPECT_EQ(seen({.temperature = 1, .top_k = 2}), 2U);
  EXPECT_EQ(seen({.temperature = 1, .top_p = 0.7f}), 3U);
  EXPECT_EQ(seen({.temperature = 1, .min_p = 0.85f}), 2U);
  EXPECT_EQ(seen({.repetition_penalty = 1.2f}), 2U);
  EXPECT_EQ(seen({.temperature = 1, .top_k = 2}, {.top_k = 0}), 4U);
  EXPECT_EQ(seen({.temperature = 1}, {.temperature = 0}), 1U);
}

TEST(Sampling, RepetitionCountsThePromptButFrequencyAndPresenceDoNot) {
  const LoadedModel model = constant_model({4, 3.5f, 2.2f, -9});
  EXPECT_EQ(generate(model, {0, 0}, {.max_tokens = 4, .repetition_penalty = 2}), (Tokens{1, 2, 0, 0}));
  EXPECT_EQ(generate(model, {0, 0}, {.max_tokens = 4, .presence_penalty = 1}), (Tokens{0, 1, 0, 0}));
  EXPECT_EQ(generate(model, {0, 0}, {.max_tokens = 5, .frequency_penalty = 1}), (Tokens{0, 1, 0, 1, 2}));
}

TEST(Sampling, PenaltiesOutgrowTheirFirstTable) {
  std::vector<float> logits(150);
  Tokens ascending(logits.size());
  std::iota(ascending.begin(), ascending.end(), 0);
  EXPECT_EQ(generate(constant_model(logits, 256), {0}, {.max_tokens = 150, .presence_penalty = 1}), ascending);
}

TEST(Sampling, ABiasBansOrForcesATokenForItsRequestAlone) {
  Engine engine(constant_model({4, 3, 2, 1}));
  Stream banned = engine.generate(Tokens{0}, {.max_tokens = 2, .logit_bias = {{0, -100}}});
  Stream plain = engine.generate(Tokens{0}, {.max_tokens = 4});
  Stream forced = engine.generate(Tokens{0}, {.max_tokens = 3, .temperature = 1, .logit_bias = {{3, 100}}});
  EXPECT_EQ(banned.wait().tokens, Tokens(2, 1));
  EXPECT_EQ(plain.wait().tokens, Tokens(4, 0));
  EXPECT_EQ(forced.wait().tokens, Tokens(3, 3));
}

TEST(Sampling, PaddingIsNeverSampled) {
  std::vector<float> logits(320, 50);
  std::fill_n(logits.begin(), 300, 0);
  logits[299] = 1;
  const LoadedModel bare = constant_model(logits);
  const LoadedModel model = with_text(bare, [](TextConfig& text) { text.tokenizer = chat_model().text->tokenizer; });
  EXPECT_EQ(generate(bare, {5}, {.max_tokens = 1}), Tokens{300});
  EXPECT_EQ(generate(model, {5}, {.max_tokens = 1}), Tokens{299});
  const Tokens drawn = generate(model, {310}, {.temperature = 1, .repetition_penalty = 1.1f});
  EXPECT_LT(*std::ranges::max_element(drawn), 300);
  EXPECT_ERROR(generate(model, {5}, {.logit_bias = {{300, 1}}}), "logit_bias", "300", "299");
}

TEST(Sampling, BadValuesAreRefusedAtSubmission) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const std::vector<std::pair<GenerateOptions, std::string_view>> cases = {
      {{.max_tokens = -1}, "max_tokens"},
      {{.temperature = -0.5f}, "temperature"},
      {{.temperature = std::nanf("")}, "temperature"},
      {{.top_k = -2}, "top_k"},
      {{.top_p = 1.5f}, "top_p"},
      {{.min_p = -1}, "min_p"},
      {{.repetition_penalty = 0}, "repetition_penalty"},
      {{.frequency_penalty = infinity}, "frequency_penalty"},
      {{.presence_penalty = -infinity}, "presence_penalty"},
      {{.logit_bias = {{-1, 0}}}, "logit_bias"},
      {{.logit_bias = {{1, infinity}}}, "logit_bias"}};
  Engine engine(constant_model({1, 2}));
  for (const auto& bad : cases) EXPECT_ERROR(engine.generate(Tokens{0}, bad.first), bad.second);
  EXPECT_FALSE(engine.step());
}

}  // namespace
}  // namespace treadle::testing
