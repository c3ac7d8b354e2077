// What a busy server asks of the engine, on the device: padded steps that run ahead, drafts, grammars, adapters,
// preemption and shared prefixes.
#include <algorithm>
#include <array>
#include <random>

#include "backends/cuda/on_device.h"
#include "support/files.h"
#include "treadle/engine/engine.h"
#include "treadle/models/load.h"
#include "treadle/text/reply_format.h"

namespace treadle::testing {
namespace {

constexpr int requests = 48;

LoadedModel load_chat(const std::shared_ptr<Backend>& backend) {
  return load_model(fixture("models/chat"),
                    {.backend = backend, .adapters = {fixture("adapters/pirate"), fixture("adapters/poet")}});
}

/// Greedy. Prompts begin in one of three ways, under one of three adapters, and every fifth has a schema.
/// Later ones are more urgent, so they preempt where pages are short.
Request request_of(int index, const LoadedModel& model) {
  Request request = {.options = {.max_tokens = 5 + index * 7 % 40,
                                 .adapter = std::array{"", "pirate", "poet"}[index / 2 % 3],
                                 .temperature = 0,
                                 .repetition_penalty = 1,
                                 .ignore_eos = true,
                                 .priority = index / 8}};
  for (const auto& [seed, count] : {std::pair(index % 4, 45), std::pair(100 + index, 1 + index * 13 % 70)}) {
    std::mt19937 random(seed);
    for (int i = 0; i < count; ++i) request.prompt.push_back(static_cast<TokenId>(3 + random() % 290));
  }
  if (index % 5 == 4) {
    request.options.max_tokens = 60;
    request.options.constraint =
        ReplyFormat(*model.text)
            .json_constraint(
                Json::parse(R"({"type": "array", "items": {"enum": ["red", "green"]}, "minItems": 2, "maxItems": 3})",
                            "the schema"));
  }
  return request;
}

struct Served {
  std::vector<Result> results;
  EngineStats stats;
};

Served serve(const LoadedModel& model, const EngineOptions& options) {
  Engine engine(model, options);
  std::vector<Stream> streams;
  for (int index = 0; index < requests; ++index) {
    streams.push_back(engine.submit(request_of(index, model)));
    if (index % 4 == 3) engine.step();
  }
  Served served;
  for (Stream& stream : streams) served.results.push_back(stream.wait());
  served.stats = engine.stats();
  return served;
}

class CudaServing : public OnDevice, public ::testing::WithParamInterface<std::string> {
 protected:
  /// Serves every request in this test's way, and checks that what it is about did happen.
  static std::vector<Result> serve_all(const LoadedModel& model) {
    const std::string& way = GetParam();
    EngineOptions options = {.cache_tokens = way == "preempted" ? 2048 : 16384, .draft = {.enabled = false}};
    if (way == "lookup") options.draft = {.most_tokens = 3, .adaptive = false};
    if (way == "drafted") {
      options.draft = {.model = std::make_shared<LoadedModel>(model), .most_tokens = 3, .adaptive = false};
    }
    const auto [results, stats] = serve(model, options);
    EXPECT_GT(stats.cached_tokens, 0);
    EXPECT_EQ(stats.preemptions > 0, way == "preempted");
    EXPECT_EQ(stats.draft.accepted > 0, options.draft.enabled);
    EXPECT_EQ(stats.draft.accepted < stats.draft.proposed, options.draft.enabled);
    return results;
  }
};

/// How far the worst of the answer's tokens lies below the best logit that the CPU gives in its place.
float worst_shortfall(const LoadedModel& on_cpu, Request request, const std::vector<TokenId>& answer) {
  const int64_t first = std::ssize(request.prompt) - 1;
  request.prompt.insert(request.prompt.end(), answer.begin(), answer.end() - 1);
  float worst = 0;
  request.options.max_tokens = 0;
  request.options.on_prompt_logits = [&](const LogitRows& rows) {
    for (int64_t row = std::max<int64_t>(first - rows.first_position, 0); row < rows.rows; ++row) {
      const std::span logits = rows.row(row).first(on_cpu.text->tokenizer->size());
      worst = std::max(worst, std::ranges::max(logits) - logits[answer[rows.first_position + row - first]]);
    }
  };
  Engine(on_cpu).submit(std::move(request)).wait();
  return worst;
}

TEST_P(CudaServing, ChoosesTheTokensThatTheCpuFindsBestAndObeysSchemas) {
  const LoadedModel on_cpu = load_chat(open_device({.device = "cpu", .threads = 1}).backend);
  const std::vector<Result> results = serve_all(load_chat(device));
  for (int index = 0; index < requests; ++index) {
    const Request request = request_of(index, on_cpu);
    const Result& result = results[index];
    if (request.options.constraint) {
      const Json colours = Json::parse(result.text, "the answer");
      EXPECT_GE(colours.array().size(), 2U);
      for (const Json& colour : colours.array()) EXPECT_TRUE(colour.string() == "red" || colour.string() == "green");
    } else {
      ASSERT_EQ(std::ssize(result.tokens), request.options.max_tokens);
      EXPECT_LT(worst_shortfall(on_cpu, request, result.tokens), 0.05) << index;
    }
  }
  // The measure sees an answer that belongs to another adapter.
  Request other = request_of(3, on_cpu);
  other.options.adapter = "";
  EXPECT_GT(worst_shortfall(on_cpu, other, results[3].tokens), 0.2);
}

TEST_P(CudaServing, GivesEachRequestItsAnswerAloneIfDeterministic) {
  const LoadedModel model = load_chat(open_device({.device = "cuda", .threads = 2, .deterministic = true}).backend);
  const std::vector<Result> results = serve_all(model);
  Engine alone(model, {.draft = {.enabled = false}});
  for (int index = 0; index < requests; ++index) {
    Request request = request_of(index, model);
    request.options.reuse_cache = false;
    EXPECT_EQ(results[index].tokens, alone.submit(request).wait().tokens) << index;
  }
}

INSTANTIATE_TEST_SUITE_P(, CudaServing, ::testing::Values("plain", "preempted", "lookup", "drafted"),
                         [](const auto& way) { return way.param; });

}  // namespace
}  // namespace treadle::testing
