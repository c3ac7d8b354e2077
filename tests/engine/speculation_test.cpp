#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "engine/models.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/sampling.h"
#include "treadle/engine/speculation/controller.h"
#include "treadle/text/reply_format.h"

namespace treadle::testing {
namespace {

using Tokens = std::vector<TokenId>;

DraftOptions drafts_of(const LoadedModel& model, int64_t tokens) {
  return {.model = std::make_shared<LoadedModel>(model), .most_tokens = tokens, .adaptive = false};
}

std::vector<Request> varied_requests() {
  const auto no_repeats = constraint_of(
      [](const Tokens& output, TokenId id) { return output.size() < 3 || id != output[output.size() - 3]; });
  const std::vector<GenerateOptions> options = {{.temperature = 0},
                                                {.temperature = 0, .stop = {"A", "+"}},
                                                {.temperature = 0.3, .top_p = 0.9, .seed = 1},
                                                {.temperature = 0, .repetition_penalty = 1.2, .frequency_penalty = 0.1},
                                                {.temperature = 0.2, .presence_penalty = 0.3, .seed = 2, .stop = {"#"}},
                                                {.temperature = 0, .constraint = no_repeats, .logprobs = 1}};
  std::vector<Request> requests;
  for (const GenerateOptions& one : options) {
    requests.push_back({.prompt = random_ids(20 + 9 * std::ssize(requests), 1), .options = one});
    requests.back().options.max_tokens = 70;
  }
  return requests;
}

std::vector<Result> run_together(const LoadedModel& model, const EngineOptions& options) {
  Engine engine(model, options);
  std::vector<Stream> streams;
  for (const Request& request : varied_requests()) streams.push_back(engine.submit(request));
  std::vector<Result> results;
  for (Stream& stream : streams) results.push_back(stream.wait());
  EXPECT_EQ(engine.stats().pages.used + engine.stats().window_pages.used + engine.stats().state_slots.used, 0);
  return results;
}

class Exactness : public ::testing::TestWithParam<CacheKind> {};

TEST_P(Exactness, EveryDrafterGivesTheTokensOfPlainDecoding) {
  const LoadedModel model = GetParam().model();
  const std::vector<Result> expected = run_together(model, {.cache_tokens = 2048, .draft = {.enabled = false}});
  CacheKind smaller = GetParam();
  smaller.options.layers = 1;
  const std::pair<const char*, DraftOptions> drafters[] = {{"lookup", {.most_tokens = 5, .adaptive = false}},
                                                           {"itself", drafts_of(model, 4)},
                                                           {"smaller", drafts_of(smaller.model(), 3)}};
  for (const auto& [name, draft] : drafters) {
    for (const bool is_cramped : {false, true}) {
      SCOPED_TRACE(std::string(name) + (is_cramped ? ", cramped and running ahead" : ""));
      const std::vector<Result> results = run_together(model, {.step_tokens = 40,
                                                               .cache_tokens = is_cramped ? 0 : 2048,
                                                               .draft = draft,
                                                               .run_ahead = is_cramped,
                                                               .pad_steps = is_cramped});
      DraftCounts total;
      for (size_t index = 0; index < results.size(); ++index) {
        ASSERT_EQ(results[index].tokens, expected[index].tokens) << index;
        ASSERT_EQ(results[index].text, expected[index].text);
        total.proposed += results[index].draft.proposed;
        total.accepted += results[index].draft.accepted;
      }
      EXPECT_GT(total.accepted, 5);
      EXPECT_LT(total.accepted, total.proposed);
      // A model agrees with itself only while its own cache is rolled back correctly, and its sampling is the target's.
      for (const size_t index : {0, 2, 3}) {
        EXPECT_TRUE(std::string_view(name) != "itself" ||
                    results[index].draft.accepted == results[index].draft.proposed);
      }
    }
  }
}

TEST_P(Exactness, ASchemaIsKeptAndChangesNothingEither) {
  CacheKind kind = GetParam();
  kind.options.vocabulary = 300;
  const LoadedModel model = kind.model();
  const Json schema = Json::parse(R"({"type": "array", "minItems": 4, "maxItems": 4, "items": {"type": "object",
      "properties": {"name": {"type": "string", "maxLength": 4}, "good": {"type": "boolean"}},
      "required": ["name", "good"], "additionalProperties": false}})",
                                  "schema");
  const GenerateOptions options = {
      .temperature = 0.7, .seed = 3, .constraint = ReplyFormat(*model.text).json_constraint(schema)};
  const Result expected = Engine(model, {.draft = {.enabled = false}}).generate("List:", options).wait();
  ASSERT_EQ(expected.finish_reason, FinishReason::stop);
  EXPECT_EQ(Json::parse(expected.text, "answer").array().size(), 4U);
  int64_t accepted = 0;
  for (const DraftOptions& draft : {DraftOptions{.most_tokens = 6, .adaptive = false}, drafts_of(model, 3)}) {
    const Result result = Engine(model, {.draft = draft, .run_ahead = true}).generate("List:", options).wait();
    EXPECT_EQ(result.tokens, expected.tokens);
    accepted += result.draft.accepted;
    EXPECT_LT(result.draft.accepted, result.draft.proposed);
  }
  EXPECT_GT(accepted, 5);
}

TEST_P(Exactness, ADraftModelForgetsWhatWasRejected) {
  // The constraint binds the target alone, so a draft by the same model is wrong exactly where it forces a token.
  const auto forcing =
      constraint_of([](const Tokens& output, TokenId id) { return output.size() % 6 != 3 || id == 0; });
  const LoadedModel model = GetParam().model();
  const GenerateOptions options = {.max_tokens = 58, .logit_bias = {{0, -100}}, .constraint = forcing};
  const Result result = Engine(model, {.draft = drafts_of(model, 7)}).generate(random_ids(30, 1), options).wait();
  EXPECT_EQ(result.draft.accepted, 58 - 10);
}

INSTANTIATE_TEST_SUITE_P(Caches, Exactness, ::testing::ValuesIn(cache_kinds),
                         [](const auto& info) { return info.param.name; });

TEST(Speculation, OfSixAcceptedTokensTheThirdIsAStop) {
  const Tokens script = {39, 40, 41, 42, 2, 43, 44, 45, 46};
  Tokens prompt = script;
  prompt.push_back(39);
  Trace trace;
  Engine engine(scripted_model(script), {.draft = {.most_tokens = 6, .adaptive = false}, .trace = &trace});
  const Result result = engine.generate(prompt).wait();
  EXPECT_EQ(result.tokens, (Tokens{40, 41, 42, 2}));
  EXPECT_EQ(result.finish_reason, FinishReason::stop);
  EXPECT_EQ(std::pair(result.draft.proposed, result.draft.accepted), std::pair(int64_t{6}, int64_t{4}));
  EXPECT_EQ(std::ranges::find(trace, "draft", &TraceEvent::step)->tokens, 6);
  EXPECT_EQ(std::ranges::find(trace, "accept", &TraceEvent::step)->tokens, 4);

  prompt.push_back(40);
  EXPECT_EQ(engine.generate(prompt).wait().tokens, (Tokens{41, 42, 2}));
}

TEST(Speculation, IsOnByDefaultAndStopsAtMaxTokens) {
  Engine engine(scripted_model({40, 41, 42, 40}));
  const Result result = engine.generate(Tokens{40, 41, 42, 40, 41, 42}, {.max_tokens = 20}).wait();
  EXPECT_EQ(result.tokens.size(), 20U);
  EXPECT_GT(result.draft.accepted, 0);
  EXPECT_EQ(engine.stats().draft.accepted, result.draft.accepted);
}

TEST(Speculation, ADraftMayBePaddedDifferentlyButNotTokenizedDifferently) {
  std::vector<std::vector<float>> table(304, std::vector<float>(304));
  const LoadedModel padded = with_text(table_model(table), [](TextConfig& text) { text = *chat_model().text; });
  const GenerateOptions options = {.max_tokens = 4, .temperature = 1, .ignore_eos = true};
  Engine engine(chat_model(), {.draft = drafts_of(padded, 2)});
  EXPECT_GT(engine.generate("a", options).wait().draft.proposed, 0);
  EXPECT_EQ(engine.generate(Tokens{310}, options).wait().draft.proposed, 0);  // an id that the draft lacks

  Json description = Json::read(fixture("models/chat/tokenizer.json"));
  std::string renamed = description.dump();
  for (size_t at; (at = renamed.find("<|im_end|>")) != std::string::npos;) renamed.replace(at, 10, "<|over|>");
  const LoadedModel other = with_text(
      padded, [&](TextConfig& text) { text.tokenizer = Tokenizer::from_json(Json::parse(renamed, "test"), {}); });
  EXPECT_ERROR(Engine(chat_model(), {.draft = drafts_of(other, 2)}), "token 2 ", "<|over|>", "<|im_end|>");
}

/// Unseeded, so that it goes through `verify_draft`. The bound fails a correct engine once in 10^9 runs.
TEST(Speculation, ADraftSampledUnderTopPKeepsTheTargetsDistribution) {
  const std::vector<float> target = {1.0, 0.5, 0, -0.4, -3};
  const std::vector<float> draft = {-3, 1.0, 0, 0.9, 0.2};
  const Filters filters = {.temperature = 0.8, .top_p = 0.75};
  const std::vector<double> p = sampled_distribution({target.begin(), target.end()}, filters);
  const std::vector<double> q = sampled_distribution({draft.begin(), draft.end()}, filters);
  Engine engine(table_model(std::vector(5, target), 6001),
                {.draft = drafts_of(table_model(std::vector(5, draft), 6001), 1)});
  const Result result = engine.generate(Tokens{0}, {.temperature = 0.8, .top_p = 0.75}).wait();

  double chi_squared = 0;
  double overlap = 0;
  for (TokenId id = 0; id < 5; ++id) {
    const auto count = static_cast<double>(std::ranges::count(result.tokens, id));
    EXPECT_EQ(count == 0, p[id] == 0);
    if (p[id] > 0) chi_squared += std::pow(count - 6000 * p[id], 2) / (6000 * p[id]);
    overlap += std::min(p[id], q[id]);
  }
  EXPECT_LT(chi_squared, 45);
  EXPECT_NEAR(static_cast<double>(result.draft.accepted) / static_cast<double>(result.draft.proposed), overlap, 0.045);
}

/// A machine whose steps take a known time, give or take a fifth.
struct Machine {
  double extra_token = 0;  // what each token after the first costs, against a step of one
  double draft_token = 0;
  int64_t sequences = 1;
  Controller controller;
  std::mt19937 random{1};

  /// The tokens for each unit of time, against plain decoding.
  double speed_up(double rate, int steps) {
    const std::vector rates(sequences, std::vector<double>(15, rate));
    const auto cost = [&](int64_t tokens) { return 1 + extra_token * static_cast<double>(tokens - 1); };
    double tokens = 0;
    double time = 0;
    for (int step = 0; step < steps; ++step) {
      int64_t size = sequences;
      int64_t depth = 0;
      for (const int64_t length : controller.choose(rates)) {
        size += length;
        depth = std::max(depth, length);
        tokens += (1 - std::pow(rate, length + 1)) / (1 - rate);
      }
      const double drafting = draft_token * static_cast<double>(depth);
      const double noise = 0.8 + static_cast<double>(random() % 400) / 1000;
      controller.observe({sequences, size, (cost(size) + drafting) * noise}, {depth, drafting * noise});
      time += cost(size) + drafting;
    }
    return tokens / time / (static_cast<double>(sequences) / cost(sequences));
  }
};

TEST(Controller, StartsByDrafting) {
  EXPECT_GT(Controller().choose(std::vector(1, std::vector<double>(15, 0.75))).at(0), 1);
}

TEST(Controller, ComesCloseToTheBestFixedLength) {
  // The best of (1 - rate^(k+1)) / (1 - rate) / (1 + k * (extra + draft)).
  EXPECT_GT((Machine{.extra_token = 0.1}.speed_up(0.9, 300)), 0.93 * 3.43);
  EXPECT_GT((Machine{.extra_token = 0.1, .draft_token = 0.3}.speed_up(0.8, 300)), 0.93 * 1.36);
  EXPECT_GT((Machine{.extra_token = 0.01}.speed_up(0.5, 300)), 0.93 * 1.87);
}

TEST(Controller, StopsWhereDraftsDoNotPay) {
  EXPECT_GT((Machine{.extra_token = 0.9}.speed_up(0.6, 300)), 0.97);
  EXPECT_GT((Machine{.extra_token = 0.1, .draft_token = 0.9}.speed_up(0.6, 300)), 0.97);
  EXPECT_GT((Machine{.extra_token = 1, .sequences = 16}.speed_up(0.5, 300)), 0.97);
}

TEST(Controller, ProbesAfterItHasStoppedAndStartsAgain) {
  Machine machine = {.extra_token = 0.1, .draft_token = 1.5};
  EXPECT_LT(machine.speed_up(0.8, 300), 1);
  machine.draft_token = 0.1;
  machine.speed_up(0.8, 3000);
  EXPECT_GT(machine.speed_up(0.8, 100), 1.6);
}

}  // namespace
}  // namespace treadle::testing
