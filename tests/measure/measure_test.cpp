#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "support/errors.h"
#include "support/files.h"
#include "treadle/base/error.h"
#include "treadle/base/file.h"
#include "treadle/measure/benchmark.h"
#include "treadle/measure/evaluation.h"
#include "treadle/models/load.h"

namespace treadle {
namespace {

using Windows = std::vector<Window>;
using Logits = std::vector<float>;

LoadedModel tiny_model(const std::string& name) {
  return load_model(testing::fixture("models/" + name).string(), {.device = {.threads = 1}});
}

Window counting(int count, TokenId first = 0) {
  Window tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

TEST(Windows, AreConsecutive) {
  EXPECT_EQ(cut_windows(counting(7, 1), std::nullopt, {.size = 3}), (Windows{{1, 2, 3}, {4, 5, 6}, {7}}));
  EXPECT_EQ(cut_windows(counting(7), 0, {.size = 3}), (Windows{{0, 1, 2}, {0, 3, 4}, {0, 5, 6}}));
  EXPECT_EQ(cut_windows(counting(3), 0, {.size = 3}), (Windows{{0, 1, 2}}));
  EXPECT_ERROR(cut_windows(counting(3), 0, {.size = 1}), "at least 2");
}

TEST(Windows, FixedOnesBeginAtMultiplesAndAreFull) {
  EXPECT_EQ(cut_windows(counting(8), 0, {.size = 3, .fixed = true}), (Windows{{0, 1, 2}, {0, 4, 5}}));
  EXPECT_EQ(cut_windows(counting(6, 1), std::nullopt, {.size = 3, .fixed = true}), (Windows{{1, 2, 3}, {4, 5, 6}}));
  EXPECT_ERROR(cut_windows(counting(2), 0, {.size = 3, .fixed = true}), "2 tokens", "window of 3");
}

TEST(Windows, HoldEveryTokenOnce) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const Window tokens = counting(static_cast<int>(1 + random() % 50));
    const size_t size = 2 + random() % 10;
    Window joined{0};
    for (const Window& window : cut_windows(tokens, 0, {.size = static_cast<int64_t>(size)})) {
      ASSERT_LE(window.size(), size);
      ASSERT_EQ(window.front(), 0);
      joined.insert(joined.end(), window.begin() + 1, window.end());
    }
    ASSERT_EQ(joined, tokens);
  }
}

TEST(Scores, FollowTheirDefinitions) {
  const auto logs = [](float a, float b, float c) { return Logits{std::log(a), std::log(b), std::log(c)}; };
  Scores scores;
  scores.add(logs(4, 2, 2), 0, logs(1, 2, 1));  // (1/2, 1/4, 1/4) against (1/4, 1/2, 1/4)
  scores.add(logs(1, 6, 1), 2, logs(1, 6, 1));
  EXPECT_NEAR(scores.perplexity(), std::sqrt(2.0 * 8), 1e-6);
  EXPECT_NEAR(scores.agreement()->reference_perplexity, std::sqrt(4.0 * 8), 1e-6);
  EXPECT_NEAR(scores.agreement()->kl_divergence, (0.25 * std::log(0.5) + 0.5 * std::log(2.0)) / 2, 1e-6);
  EXPECT_EQ(scores.agreement()->top1_agreement, 0.5);
  // The standard error of two values is half their distance.
  EXPECT_NEAR(*scores.perplexity_error(), 4 * std::log(8.0 / 2) / 2, 1e-6);
  EXPECT_NEAR(*scores.agreement()->reference_perplexity_error, std::sqrt(32.0) * std::log(8.0 / 4) / 2, 1e-6);
  EXPECT_NEAR(*scores.agreement()->kl_divergence_error, 0.25 * std::log(2.0) / 2, 1e-6);
  EXPECT_NEAR(*scores.agreement()->top1_agreement_error, 0.5, 1e-12);
}

TEST(Scores, OfEqualLogitsAreTheVocabularyAtAnyHeight) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 50; ++trial) {
    const Logits logits(1 + random() % 100, std::uniform_real_distribution<float>(-70000, 70000)(random));
    Scores scores;
    scores.add(logits, 0);
    ASSERT_NEAR(scores.perplexity(), static_cast<double>(logits.size()), 1e-6);
    ASSERT_FALSE(scores.agreement());
    ASSERT_FALSE(scores.perplexity_error());
  }
}

TEST(Scores, RefuseBadInput) {
  EXPECT_ERROR(Scores().add(Logits{0, std::numeric_limits<float>::quiet_NaN()}, 0), "not finite");
  EXPECT_ERROR(Scores().add(Logits(2), 2), "id 2", "vocabulary of 2");
  EXPECT_ERROR(Scores().add(Logits(2), 0, Logits(3)), "2 logits", "has 3");
}

TEST(Evaluation, AgreesWithTransformers) {
  const Json expected = Json::read(testing::fixture("measure/expected.json"));
  Windows windows;
  for (const Json& ids : expected.at("windows").array()) {
    windows.emplace_back();
    for (const Json& id : ids.array()) windows.back().push_back(static_cast<TokenId>(id.integer()));
  }
  const LoadedModel model = tiny_model(expected.at("model").string());
  const LoadedModel reference = tiny_model(expected.at("reference").string());
  for (const Json& wanted : expected.at("cases").array()) {
    const Evaluation result =
        evaluate(model, windows, {.score_from = wanted.at("score_from").integer(), .reference = reference});
    EXPECT_EQ(result.scored_tokens, wanted.at("scored_tokens").integer());
    EXPECT_NEAR(result.perplexity / wanted.at("perplexity").number(), 1, 1e-3);
    EXPECT_NEAR(result.agreement->reference_perplexity / wanted.at("reference_perplexity").number(), 1, 1e-3);
    EXPECT_NEAR(result.agreement->kl_divergence / wanted.at("kl_divergence").number(), 1, 1e-3);
    EXPECT_NEAR(result.agreement->top1_agreement, wanted.at("top1_agreement").number(), 1e-9);
  }
}

TEST(Evaluation, KeepsTheReferenceInStepOverSeveralSteps) {
  const LoadedModel model = tiny_model("chat");
  const Evaluation result = evaluate(model, Windows{counting(256), counting(130, 7)}, {.reference = model});
  EXPECT_EQ(result.scored_tokens, 255 + 129);
  EXPECT_EQ(result.agreement->kl_divergence, 0);
  EXPECT_EQ(result.agreement->top1_agreement, 1);
}

TEST(Evaluation, SavesARowForEveryPosition) {
  const testing::TemporaryFolder folder;
  const Windows windows{{5, 6, 7}, {5, 9}};
  evaluate(tiny_model("llama"), windows, {.score_from = 1, .save_logits = folder.path() / "logits.npy"});
  const std::string file = read_file(folder.path() / "logits.npy");
  constexpr size_t row_bytes = 96 * sizeof(float);
  ASSERT_EQ(file.size(), file.find('\n') + 1 + 5 * row_bytes) << "a newline ends the header";
  const auto row = [&](size_t index) { return file.substr(file.size() - (5 - index) * row_bytes, row_bytes); };
  EXPECT_EQ(row(0), row(3)) << "both windows begin alike";
  EXPECT_NE(row(1), row(4));
}

TEST(Evaluation, LeavesNoFileWhenItIsEnded) {
  const testing::TemporaryFolder folder;
  const EvaluationOptions options{.save_logits = folder.path() / "logits.npy",
                                  .on_progress = [](int64_t, int64_t) { throw Error(ErrorKind::io, "enough"); }};
  EXPECT_ERROR(evaluate(tiny_model("llama"), Windows{counting(4)}, options), "enough");
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(Evaluation, RefusesWhatItCannotScore) {
  const LoadedModel model = tiny_model("llama");
  EXPECT_ERROR(evaluate(model, Windows{counting(65)}), "65 tokens", "holds 64");
  EXPECT_ERROR(evaluate(model, Windows{{1, 96}}), "id 96", "0 to 95");
  EXPECT_ERROR(evaluate(model, Windows{{1}}), "nothing to score");
  EXPECT_ERROR(evaluate(model, Windows{}), "nothing to score");
  EXPECT_ERROR(evaluate(model, Windows{counting(4)}, {.score_from = 3}), "position 3", "at least 5");
  EXPECT_ERROR(evaluate(model, Windows{counting(4)}, {.reference = tiny_model("chat")}), "96", "320");
}

/// The tokens that went through the model.
int64_t computed_tokens(const Trace& trace) {
  int64_t tokens = 0;
  for (const TraceEvent& event : trace) tokens += event.step == "embed" ? event.tokens : 0;
  return tokens;
}

TEST(Benchmark, ComputesTheDepthOnceAndEveryRepeatWhole) {
  const LoadedModel model = tiny_model("llama");
  for (const auto& [depth, sequences] : {std::pair{0, 1}, {0, 3}, {1, 2}, {33, 3}}) {
    Trace trace;
    const Benchmark result = run_benchmark(model, {.prompt_tokens = 11,
                                                   .decode_tokens = 5,
                                                   .depth = depth,
                                                   .sequences = sequences,
                                                   .repeat = 2,
                                                   .trace = &trace});
    EXPECT_EQ(computed_tokens(trace), sequences * (depth + (1 + 2) * (11 + 5))) << depth;
    ASSERT_EQ(result.samples.size(), 2);
    EXPECT_DOUBLE_EQ(*result.median.decode, (*result.samples[0].decode + *result.samples[1].decode) / 2);
  }
}

TEST(Benchmark, ASpeedIsTokensOverTheTimeThatTheyTook) {
  const LoadedModel model = tiny_model("llama");
  const double start_ms = now_ms();
  const Speeds speeds = run_benchmark(model, {.prompt_tokens = 11, .decode_tokens = 5, .sequences = 3}).median;
  EXPECT_LT(3 * 11 / *speeds.prompt + 3 * 5 / *speeds.decode, (now_ms() - start_ms) / 1000);
}

TEST(Benchmark, SkipsALengthOfZero) {
  const LoadedModel model = tiny_model("llama");
  const Speeds prompt = run_benchmark(model, {.prompt_tokens = 4, .decode_tokens = 0, .repeat = 1}).median;
  EXPECT_TRUE(prompt.prompt && !prompt.decode);
  const Speeds decode = run_benchmark(model, {.prompt_tokens = 0, .decode_tokens = 1, .repeat = 1}).median;
  EXPECT_TRUE(decode.decode && !decode.prompt);
}

TEST(Benchmark, MayFillTheContext) {
  EXPECT_GT(run_benchmark(tiny_model("gpt2"), {.prompt_tokens = 4, .decode_tokens = 4, .depth = 60}).median.decode, 0);
}

TEST(Benchmark, RefusesWhatDoesNotFit) {
  const LoadedModel model = tiny_model("llama");
  EXPECT_ERROR(run_benchmark(model, {.prompt_tokens = 10, .decode_tokens = 0, .depth = 60}), "70", "64");
  EXPECT_ERROR(run_benchmark(model, {.prompt_tokens = 64, .decode_tokens = 0, .sequences = 1 << 30}), "is free");
  EXPECT_ERROR(run_benchmark(model, {.repeat = 0}), "repeat");
}

TEST(Benchmark, TakesTheMedian) {
  EXPECT_EQ(median({9, 1, 2}), 2);
  EXPECT_EQ(median({9, 1, 2, 4}), 3);
  EXPECT_FALSE(median({}));
}

}  // namespace
}  // namespace treadle
