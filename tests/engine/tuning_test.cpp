// What changes no answer, and so shows only in counts: the sizes of pools and steps, kept programs, and guesses.
#include <gtest/gtest.h>

#include <cmath>

#include "engine/models.h"
#include "support/errors.h"
#include "support/stand_in_backend.h"
#include "treadle/engine/execution/capacity.h"
#include "treadle/engine/result_json.h"
#include "treadle/engine/scheduling/buckets.h"
#include "treadle/engine/speculation/controller.h"
#include "treadle/engine/speculation/lookup_drafter.h"

namespace treadle::testing {
namespace {

using Tokens = std::vector<TokenId>;
using Counts = std::vector<int64_t>;

constexpr uint64_t kib = 1024;

/// A page of each layer, and a state, take 1 KiB.
struct Layers final : Model {
  Tensor forward(const Batch& batch) const override { return batch.tokens; }
  int64_t vocabulary() const override { return 1; }
  bool generates() const override { return !encodes; }

  std::vector<CacheSpec> cache_specs() const override {
    std::vector<CacheSpec> specs = {{.window = 999}};  // it has no heads, so its window does not count
    for (const int64_t window : windows) specs.push_back({2, 3, 5, window});
    return specs;
  }
  std::vector<StateSpec> state_specs() const override { return std::vector<StateSpec>(states, {.parts = {{256}}}); }

  Counts windows = {0};
  size_t states = 0;
  bool encodes = false;
};

class Capacities : public ::testing::Test {
 protected:
  Capacities() { device->free_bytes = uint64_t{1} << 40; }

  Capacity plan(const EngineOptions& options = {}) {
    if (layers->encodes) model.text = std::make_shared<TextConfig>(TextConfig{.encoder = EncoderConfig()});
    return plan_capacity(model, options);
  }

  std::shared_ptr<Layers> layers = std::make_shared<Layers>();
  std::shared_ptr<StandInBackend> device = std::make_shared<StandInBackend>();
  LoadedModel model = {.model = layers, .text = std::make_shared<TextConfig>(), .backend = device, .context = 3200};
};

TEST_F(Capacities, HoldOneContextOrWhatIsAskedIfItIsFree) {
  const Capacity usual = plan();
  EXPECT_EQ((Counts{usual.pages, usual.sequences, usual.step_tokens, usual.window_pages, usual.state_slots}),
            (Counts{100, 64, 512, 0, 0}));
  EXPECT_FALSE(usual.pads_steps || usual.grows_ahead || plan({.cache_bytes = 100 * kib}).grows_ahead);
  EXPECT_EQ(capacity_bytes(model, usual), 100 * kib);
  EXPECT_EQ(plan({.max_sequences = 600}).step_tokens, 600);
  EXPECT_EQ(plan({.step_tokens = 1}).sequences, 1);
  EXPECT_EQ(plan({.cache_bytes = kib * kib, .max_sequences = 3}).pages, 600);
  EXPECT_ERROR(plan({.cache_bytes = 100 * kib - 1}), "3,200 tokens", "--kv-memory");
  EXPECT_ERROR(plan({.cache_tokens = 1, .cache_bytes = 1}), "not as both");
  device->free_bytes = 101 * kib;
  EXPECT_EQ(plan({.cache_tokens = 3201}).pages, 101);
  device->free_bytes = 101 * kib - 1;
  EXPECT_ERROR(plan({.cache_tokens = 3201}), "3,232 tokens", "is free");
  device->free_bytes = 0;
  EXPECT_EQ(plan().pages, 100) << "loading has found room for it";
  EXPECT_NO_THROW(plan({.draft = {.most_tokens = 64}}));
  EXPECT_ERROR(plan({.draft = {.most_tokens = 65}}), "from 1 to 64");
  model.context = 1;
  EXPECT_EQ(plan().pages, 1);
}

TEST_F(Capacities, HoldTwoWindowsForEachSequenceAndTwoSteps) {
  // A window of 60 tokens may touch 4 pages, and with a draft of 15 it may touch 5.
  layers->windows = {10, 60, 0};
  const Capacity mixed = plan({.step_tokens = 64, .max_sequences = 3});
  EXPECT_EQ((Counts{mixed.pages, mixed.window, mixed.window_pages}), (Counts{100, 60, 2 * (3 * 5 + 2)}));
  EXPECT_EQ(capacity_bytes(model, mixed), (100 + 2 * 34) * kib);
  EXPECT_EQ(plan({.step_tokens = 64, .max_sequences = 3, .draft = {.enabled = false}}).window_pages, 2 * (3 * 4 + 2));
  EXPECT_EQ(plan().sequences, 8);
  EXPECT_EQ(plan().window_pages, 100) << "never more than the others";
  layers->windows = {60};
  EXPECT_EQ(plan({.max_sequences = 3}).pages, 300) << "these pages take no memory";
  EXPECT_EQ(plan({.cache_tokens = 1, .max_sequences = 3}).pages, 100);
}

TEST_F(Capacities, HoldThreeStatesForEachSequenceAndAsManySequencesAsLeaveRoom) {
  layers->states = 1;
  EXPECT_EQ(plan().state_slots, 3 * 8 + 4 + 8);
  EXPECT_EQ(plan({.max_sequences = 1}).state_slots, 3 + 4 + 7);
  EXPECT_EQ(plan({.max_sequences = 1, .draft = {.most_tokens = 2}}).state_slots, 3 + 4 + 2);
  EXPECT_EQ(plan({.max_sequences = 1, .draft = {.enabled = false}}).state_slots, 3 + 4);
  const auto sequences_in = [&](uint64_t bytes) {
    device->free_bytes = bytes;
    return plan().sequences;
  };
  EXPECT_EQ((Counts{sequences_in(136 * kib), sequences_in(136 * kib - 1), sequences_in(0)}), (Counts{8, 7, 1}));
  EXPECT_ERROR(plan({.max_sequences = 2}), "is free");
  model.context = 32;  // then states may take half of the memory
  EXPECT_EQ((Counts{sequences_in(72 * kib), sequences_in(72 * kib - 1), sequences_in(58 * kib)}), (Counts{8, 7, 6}));
}

TEST_F(Capacities, OnCudaHaveLongStepsWhereTheMemoryIsThere) {
  device->label = "cuda";
  const Capacity usual = plan();
  EXPECT_EQ((Counts{usual.step_tokens, usual.short_step_tokens}), (Counts{2048, 512}));
  EXPECT_TRUE(usual.pads_steps && !usual.grows_ahead && plan({.cache_bytes = 100 * kib}).grows_ahead);
  EXPECT_EQ(plan({.step_tokens = 100}).step_tokens, 100);
  Trace trace;
  EXPECT_FALSE(plan({.trace = &trace}).pads_steps);
  EXPECT_FALSE(plan({.observer = {.keep_layer_outputs = true}}).pads_steps);
  device->free_bytes = 2 * kib * kib * kib + 100 * kib;
  EXPECT_EQ(plan().step_tokens, 2048);
  --device->free_bytes;
  EXPECT_EQ(plan().step_tokens, 512);

  device->free_bytes *= 2;
  layers->windows = {60, 0};
  EXPECT_EQ(plan({.cache_bytes = 200 * kib, .max_sequences = 1}).step_tokens, 2048);
  EXPECT_EQ(plan({.cache_bytes = 200 * kib - 1, .max_sequences = 1}).step_tokens, 512);
  layers->encodes = true;
  EXPECT_EQ((Counts{plan().step_tokens, plan().pages, plan({.step_tokens = 32}).pages}), (Counts{8192, 1024, 100}));
}

TEST(Buckets, RoundTokensSequencesAndRows) {
  const std::pair<BatchShape, BatchShape> cases[] = {
      {{8, 2, 2}, {8, 2, 2}},   {{9, 2, 2}, {16, 5, 4}},   {{17, 1, 1}, {24, 2, 1}},     {{24, 1, 1}, {24, 1, 1}},
      {{16, 4, 5}, {16, 4, 8}}, {{9, 9, 9}, {16, 16, 16}}, {{100, 5, 50}, {112, 9, 56}}, {{17, 17, 17}, {20, 20, 20}}};
  for (const auto& [shape, bucket] : cases) EXPECT_EQ(bucket_of(shape, {20, 4096}), bucket) << shape.tokens;
  EXPECT_EQ((Counts{padded_sequences(512, 1, 64), padded_sequences(512, 2, 64), padded_sequences(512, 70, 64)}),
            (Counts{0, 33, 65}));
}

TEST(Programs, AreKeptForTheLast64ShapesAndFourWaysToSampleEach) {
  Engine engine(table_model(std::vector(130, std::vector<float>(130)), 100), {.draft = {.enabled = false}});
  const auto captures_of = [&](int64_t tokens, GenerateOptions options = {.max_tokens = 0}) {
    const int64_t before = engine.stats().captures;
    options.reuse_cache = false;
    engine.generate(Tokens(tokens), options).wait();
    return engine.stats().captures - before;
  };
  for (int64_t tokens = 1; tokens <= 65; ++tokens) ASSERT_EQ(captures_of(tokens), 1);
  EXPECT_EQ((Counts{captures_of(2), captures_of(1), captures_of(2), captures_of(3)}), (Counts{0, 1, 0, 1}));

  const auto sampling = [&](float temperature, TokenId biases) {
    GenerateOptions options = {.max_tokens = 1, .temperature = temperature};
    for (TokenId id = 0; id < biases; ++id) options.logit_bias[id] = 1;
    return captures_of(1, options);
  };
  EXPECT_EQ((Counts{sampling(0, 0), sampling(1, 0), sampling(0, 1), sampling(0, 64), sampling(0, 65), sampling(0, 0)}),
            (Counts{2, 1, 1, 0, 1, 0}));  // a row of logits is a new forward shape too
  EXPECT_EQ((Counts{sampling(1, 1), sampling(0, 0), sampling(1, 0)}), (Counts{1, 0, 1}));
}

TEST(Speeds, CountOnlyWhatWasComputedInTheirSteps) {
  const Result result = {
      .prompt_tokens = Tokens(30), .tokens = Tokens(5), .cached_tokens = 10, .prompt_ms = 40, .decode_ms = 80};
  EXPECT_EQ(std::pair(prompt_speed(result), decode_speed(result)), std::pair(500.0, 50.0));
  EXPECT_EQ(decode_speed({.tokens = Tokens(5)}), 0);
  EXPECT_EQ(decode_speed({.decode_ms = 1}), 0);
  EXPECT_EQ(name(FinishReason::cancelled), "cancelled");
  EXPECT_EQ(name(FinishReason::failed), "failed");
}

/// What lookup expects of the three tokens after a prompt and an output.
std::pair<Tokens, std::vector<double>> looked_up(const Tokens& prompt, const Tokens& output = {}) {
  Generation generation({.prompt = prompt}, chat_model());
  Sequence& sequence = generation.sequence();
  sequence.tokens.insert(sequence.tokens.end(), output.begin(), output.end());
  const std::unique_ptr<Drafter> drafter = make_lookup_drafter();
  std::vector<double> rates = drafter->offer(generation, 3);
  DraftOrder order = {.generation = &generation, .length = std::ssize(rates)};
  drafter->draft({&order, 1});
  for (double& rate : rates) rate = std::round(1000 * rate);
  return {sequence.draft, rates};
}

TEST(Lookup, DraftsWhatFollowedTheLongestAndThenTheLatestMatch) {
  using Guess = std::pair<Tokens, std::vector<double>>;
  EXPECT_EQ(looked_up({1, 2, 3}), Guess());
  EXPECT_EQ(looked_up({7, 7}), Guess({7, 7, 7}, {200, 350, 500}));
  EXPECT_EQ(looked_up({1, 2, 3, 4, 9, 2, 3, 5, 1, 2, 3}), Guess({4, 9, 2}, {500, 650, 650}));
  EXPECT_EQ(looked_up({2, 3, 4, 2, 3, 5, 2, 3}), Guess({5, 2, 3}, {350, 500, 650}));
  EXPECT_EQ(looked_up(Tokens(8, 1)), Guess({1, 1, 1}, {650, 800, 800}));
  EXPECT_EQ(looked_up(Tokens(100, 1)), Guess({1, 1, 1}, {900, 900, 900}));
  // A prior counts as four guesses: after a miss (0 + 4 * 0.2) / 5, and after a hit (1 + 4 * 0.2) / 5.
  EXPECT_EQ(looked_up({1, 2, 1}, {3, 1}), Guess({3, 1, 3}, {160, 350, 500}));
  EXPECT_EQ(looked_up({1, 2, 1}, {2, 3, 2}), Guess({3, 2, 3}, {360, 280, 500}));
}

TEST(Controller, RestsEverMoreRarelyWhileDraftsPay) {
  Controller controller;
  Counts rests;
  for (int64_t step = 0; step < 250; ++step) {
    const int64_t length = controller.choose(std::vector(1, std::vector(15, 0.9)))[0];
    if (length == 0) rests.push_back(step);
    ASSERT_TRUE(length < 4 || length == 5 || length % 4 == 3) << "each size of step is a program: " << length;
    controller.observe({1, 1 + length, 10 + 0.1 * static_cast<double>(length)}, {.depth = length});
  }
  EXPECT_EQ(rests, (Counts{1, 1 + 4, 5 + 10, 15 + 28, 43 + 82, 125 + 82}));
}

TEST(Controller, ProbesAfterSixteenPlainStepsOrOnceTheyHavePaidForTheLastProbe) {
  const auto plain_steps_after = [](double draft_ms) {
    Controller controller;
    controller.observe({1, 1, 10}, {});
    controller.observe({1, 2, draft_ms, false}, {.depth = 1, .is_typical = false});
    int64_t steps = 0;
    for (; steps < 999 && controller.choose(std::vector(1, std::vector(1, 0.01)))[0] == 0; ++steps) {
      controller.observe({1, 1, 10}, {});
    }
    return steps;
  };
  EXPECT_EQ(plain_steps_after(10), 16);
  EXPECT_EQ(plain_steps_after(14.98), 100) << "each sets 0.05 ms aside";
}

TEST(StepCost, LearnsACurveThroughAChangeOfLoadAndAnInterruption) {
  const auto truth = [](int64_t tokens) { return 1 + 0.1 * static_cast<double>(tokens - 1); };
  StepCost cost;
  EXPECT_EQ(cost.milliseconds(1), 0);
  for (const double level : {20.0, 30.0}) {
    for (int step = 0; step < 400; ++step) cost.observe(1, 1 << step % 10, level * truth(1 << step % 10));
    for (int64_t tokens = 1; tokens <= 512; tokens *= 2) {
      EXPECT_NEAR(cost.milliseconds(tokens) / truth(tokens) / level, 1, 0.04) << tokens;
      EXPECT_NEAR(cost.relative(tokens) / truth(tokens), 1, 0.05) << tokens;
    }
  }
  cost.observe(1, 1, 3000);
  EXPECT_NEAR(cost.milliseconds(1), 33, 2.5);
}

}  // namespace
}  // namespace treadle::testing
