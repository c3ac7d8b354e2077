// Many requests at once, on every kind of cache: none changes another's text.
#include <gtest/gtest.h>

#include <cmath>

#include "engine/models.h"
#include "support/errors.h"
#include "treadle/base/error.h"
#include "treadle/measure/benchmark.h"

namespace treadle::testing {
namespace {

using Tokens = std::vector<TokenId>;

DraftOptions no_drafts() { return {.enabled = false}; }

/// Plain decoding on an engine of its own.
Result alone(const LoadedModel& model, Request request) {
  request.options.reuse_cache = false;
  return Engine(model, {.draft = no_drafts()}).submit(std::move(request)).wait();
}

/// Half of them begin alike. They differ in every way of sampling.
Request varied_request(int index) {
  Request request = {.prompt = random_ids(index % 2 == 0 ? 45 : 0, 1),
                     .options = {.max_tokens = index < 4 ? 190 : 4 + 3 * (index % 11),
                                 .temperature = 0.5f * static_cast<float>(index % 3),
                                 .frequency_penalty = index % 5 == 0 ? 0.5f : 0,
                                 .seed = index,
                                 .priority = index % 7 == 6 ? 1 : 0}};
  for (const TokenId id : random_ids(1 + 2 * index, index + 2)) request.prompt.push_back(id);
  if (index % 4 == 1) request.options.stop = {"A"};
  if (index % 6 == 1) {
    request.options.constraint =
        constraint_of([](const Tokens& output, TokenId id) { return (id + output.size()) % 3 != 0; });
  }
  return request;
}

void expect_nothing_held(const Engine& engine) {
  const EngineStats stats = engine.stats();
  EXPECT_EQ(stats.running + stats.waiting, 0);
  EXPECT_EQ(stats.pages.used + stats.window_pages.used + stats.state_slots.used, 0);
}

class Serving : public ::testing::TestWithParam<CacheKind> {
 protected:
  const LoadedModel model = GetParam().model();
};

TEST_P(Serving, ARequestGivesOneTextAloneAmong31OthersFromTheCacheAndAfterPreemption) {
  std::vector<Result> expected;
  for (int index = 0; index < 32; ++index) expected.push_back(alone(model, varied_request(index)));
  for (const bool run_ahead : {false, true}) {
    for (const int64_t cache_tokens : {8192, 384}) {
      Engine engine(model, {.step_tokens = 48,
                            .cache_tokens = cache_tokens,
                            .max_sequences = 32,
                            .draft = no_drafts(),
                            .run_ahead = run_ahead,
                            .pad_steps = run_ahead});
      std::vector<Stream> streams;
      for (int index = 0; index < 64; ++index) {
        streams.push_back(engine.submit(varied_request(index % 32)));
        if (index % 16 == 15) engine.step();
      }
      for (int index = 0; index < 64; ++index) {
        const Result result = streams[index].wait();
        ASSERT_EQ(result.tokens, expected[index % 32].tokens) << index << " " << run_ahead << " " << cache_tokens;
        ASSERT_EQ(result.text, expected[index % 32].text);
      }
      EXPECT_GT(engine.stats().cached_tokens, 500);
      EXPECT_TRUE(cache_tokens > 384 || engine.stats().preemptions > 0);
      expect_nothing_held(engine);
    }
  }
}

TEST_P(Serving, AnAgentsNextTurnComputesOnlyWhatIsNewAndAnEditedOneEqualsAColdRun) {
  for (const bool run_ahead : {false, true}) {
    Engine engine(model, {.step_tokens = 64, .run_ahead = run_ahead});
    Request request = {.prompt = random_ids(100, 1), .options = {.max_tokens = 50, .temperature = 1, .seed = 1}};
    int64_t known = 0;
    for (int turn = 0; turn < 3; ++turn) {
      const Result result = engine.submit(request).wait();
      EXPECT_EQ(result.tokens, alone(model, request).tokens);
      EXPECT_EQ(result.cached_tokens, known);
      request.prompt.insert(request.prompt.end(), result.tokens.begin(), result.tokens.end());
      known = std::ssize(request.prompt) - 1;
      request.prompt.push_back(3);
    }
    request.prompt[145] = 0;  // within the first answer
    const Result edited = engine.submit(request).wait();
    EXPECT_EQ(edited.tokens, alone(model, request).tokens);
    EXPECT_GE(edited.cached_tokens, GetParam().options.recurrent ? 99 : 145);
  }
}

TEST_P(Serving, AClientThatLeavesWhileQueuedInPrefillOrInDecodeFreesItsPagesAtOnce) {
  for (const int steps : {0, 2, 9}) {
    Engine engine(model, {.step_tokens = 16, .run_ahead = steps == 9});
    Stream stream = engine.generate(random_ids(100, 1));
    for (int step = 0; step < steps; ++step) engine.step();
    EXPECT_EQ(engine.stats().pages.used > 0, steps > 0);
    stream.cancel();
    expect_nothing_held(engine);
    EXPECT_FALSE(engine.step());
    // What it had computed serves its retry.
    const Request retry = {.prompt = random_ids(100, 1), .options = {.max_tokens = 5}};
    const Result result = engine.submit(retry).wait();
    EXPECT_EQ(result.cached_tokens, std::min(16 * steps, 99));
    EXPECT_EQ(result.tokens, alone(model, retry).tokens);
  }
}

TEST_P(Serving, ABenchmarkKeepsItsDepthCachedAndCapturesNothingWhileTimed) {
  for (const int64_t sequences : {1, 5}) {
    const Benchmark benchmark = run_benchmark(
        model, {.prompt_tokens = 70, .decode_tokens = 40, .depth = 301, .sequences = sequences, .repeat = 2});
    EXPECT_EQ(benchmark.captures, 0);
    EXPECT_EQ(benchmark.decode_steps, 2 * 40);
  }
}

INSTANTIATE_TEST_SUITE_P(Caches, Serving, ::testing::ValuesIn(cache_kinds),
                         [](const auto& info) { return info.param.name; });

TEST(Memory, AWindowOrAStateTakesNoMoreAsTheContextGrows) {
  LoadedModel model = cache_kinds[3].model();
  const EngineStats small = Engine(model, {.step_tokens = 32, .max_sequences = 1}).stats();
  model.context = 1000;
  Engine engine(model, {.step_tokens = 32, .max_sequences = 1, .draft = no_drafts()});
  const Stream stream = engine.generate(random_ids(900, 1));
  while (engine.step()) {
    ASSERT_LE(engine.stats().window_pages.used, 4);
    ASSERT_LE(engine.stats().state_slots.used, 2);
  }
  EXPECT_EQ(engine.stats().pages.cached, 32);
  EXPECT_LE(engine.stats().window_pages.capacity, small.window_pages.capacity);
  EXPECT_LE(engine.stats().state_slots.capacity, small.state_slots.capacity);
}

TEST(Memory, ABudgetOfBytesIsFilledAndNotPassed) {
  constexpr uint64_t page_bytes = 32 * 2 * 2 * 8 * 2 * 2;  // tokens, layers, heads, width, keys and values, f16
  EXPECT_EQ(Engine(cache_kinds[0].model(), {.cache_bytes = 100 * page_bytes + 5}).stats().capacity_tokens, 3200);
  const EngineStats mixed = Engine(cache_kinds[3].model(), {.cache_bytes = 300000}).stats();
  EXPECT_LE(mixed.capacity_bytes, 300000U);
  EXPECT_GT(mixed.capacity_bytes, 300000 - 2 * page_bytes);
}

TEST(RunAhead, AStopDiscardsTheStepThatWasQueuedBehindIt) {
  const LoadedModel model = scripted_model({40, 41, 42, 2, 43});
  Engine engine(model, {.draft = no_drafts(), .run_ahead = true});
  Stream stream = engine.generate(Tokens{40});
  engine.step();
  EXPECT_TRUE(stream.result().tokens.empty());
  engine.step();
  EXPECT_EQ(std::tuple(engine.stats().steps, stream.result().tokens), std::tuple(2, Tokens{41}));
  EXPECT_EQ(stream.wait().tokens, (Tokens{41, 42, 2}));
  EXPECT_EQ(engine.stats().steps, 4);
  EXPECT_EQ(engine.generate(Tokens{40, 41}, {.max_tokens = 1}).wait().tokens, Tokens{42});
  EXPECT_EQ(engine.stats().steps, 5);  // none is queued past max_tokens
}

TEST(RunAhead, ARowThatIsNotFiniteFailsOnlyItsOwnRequest) {
  const float nan = std::nanf("");
  Engine engine(table_model({{1, 0, 0}, {0, 0, 1}, {nan, 0, 0}}),
                {.cache_tokens = 256, .draft = no_drafts(), .run_ahead = true});
  Stream spoiled = engine.generate(Tokens{1});
  Stream sound = engine.generate(Tokens{0}, {.max_tokens = 6});
  EXPECT_EQ(sound.wait().tokens, Tokens(6, 0));
  EXPECT_ERROR(spoiled.wait(), "position 1", "not finite");
}

TEST(Constraint, AllowsOnlyItsTokensAndEndsWhereNothingMayFollow) {
  const auto countdown = constraint_of([](const Tokens& output, TokenId id) { return id == 2 - std::ssize(output); });
  const std::vector<float> row = {0, 1, 2, 9};
  for (const float temperature : {0.0f, 1000.0f}) {
    Engine engine(table_model({row, row, row, row}));
    const Result result = engine.generate(Tokens{0}, {.temperature = temperature, .constraint = countdown}).wait();
    EXPECT_EQ(result.tokens, (Tokens{2, 1, 0}));
    EXPECT_EQ(result.finish_reason, FinishReason::stop);
  }
}

TEST(Constraint, OneThatFailsEndsOnlyItsOwnRequest) {
  const auto broken = constraint_of([](const Tokens& output, TokenId /*id*/) {
    if (output.size() == 2) throw Error(ErrorKind::limit, "the grammar is too deep");
    return true;
  });
  Engine engine(scripted_model({40, 41, 40}), {.cache_tokens = 256});
  Stream failing = engine.generate(Tokens{40}, {.constraint = broken});
  EXPECT_EQ(engine.generate(Tokens{41}, {.max_tokens = 4}).wait().tokens, (Tokens{40, 41, 40, 41}));
  EXPECT_ERROR(failing.wait(), "too deep");
  expect_nothing_held(engine);
}

TEST(Logprobs, AreThoseOfTheModelsOwnDistribution) {
  const auto logits_of = [](std::vector<float> probabilities) {
    for (float& value : probabilities) value = std::log(value) + 30;
    return probabilities;
  };
  Engine engine(table_model({logits_of({0.1, 0.6, 0.3}), logits_of({0.25, 0.25, 0.5}), logits_of({0.7, 0.1, 0.2})}),
                {.step_tokens = 2, .run_ahead = true});
  engine.generate(Tokens{0, 2, 1}, {.max_tokens = 0}).wait();
  Stream stream =
      engine.generate(Tokens{0, 2, 1}, {.max_tokens = 2, .logit_bias = {{1, 50}}, .logprobs = 2, .prompt_logprobs = 0});
  for (const Piece& piece : stream) {
    const Logprobs& logprobs = piece.logprobs.value();
    EXPECT_EQ(logprobs.chosen.token, 1);
    EXPECT_NEAR(logprobs.chosen.logprob, std::log(0.25), 1e-5);
    ASSERT_EQ(logprobs.top.size(), 2U);
    EXPECT_EQ(std::pair(logprobs.top[0].token, logprobs.top[1].token), std::pair(2, 0));
    EXPECT_NEAR(logprobs.top[0].logprob, std::log(0.5), 1e-5);
  }
  const std::vector<Logprobs>& prompt = stream.result().prompt_logprobs;
  ASSERT_EQ(prompt.size(), 2U);
  EXPECT_NEAR(prompt[0].chosen.logprob, std::log(0.3), 1e-5);
  EXPECT_NEAR(prompt[1].chosen.logprob, std::log(0.1), 1e-5);
  EXPECT_TRUE(prompt[1].top.empty());
}

TEST(Logprobs, OfAPromptThatIsPreemptedComeOnceEach) {
  const LoadedModel model = cache_kinds[3].model();
  const Request request = {.prompt = random_ids(70, 1), .options = {.max_tokens = 3, .prompt_logprobs = 1}};
  const Result expected = alone(model, request);
  for (const bool reuses : {false, true}) {
    Engine engine(model, {.step_tokens = 24, .max_sequences = 1});
    Request own = request;
    own.options.reuse_cache = reuses;
    Stream stream = engine.submit(own);
    engine.step();
    engine.step();
    engine.generate(Tokens{1}, {.max_tokens = 1, .priority = 1}).wait();
    const Result result = stream.wait();
    EXPECT_EQ(result.preemptions, 1);
    EXPECT_EQ(result.tokens, expected.tokens);
    ASSERT_EQ(result.prompt_logprobs.size(), 69U);
    for (size_t at = 0; at < 69; ++at) {
      ASSERT_EQ(result.prompt_logprobs[at].chosen.logprob, expected.prompt_logprobs[at].chosen.logprob);
    }
  }
}

}  // namespace
}  // namespace treadle::testing
