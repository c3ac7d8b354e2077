// Every family's own layers under the engine's sharing, rollback and running ahead.
#include <gtest/gtest.h>

#include "families/family_case.h"
#include "support/webgpu.h"
#include "treadle/base/error.h"
#include "treadle/engine/engine.h"

namespace treadle::testing {
namespace {

class FamilyEngine : public ::testing::TestWithParam<std::string> {
 protected:
  Tokens prompt(int64_t count) const { return {family.tokens.begin(), family.tokens.begin() + count}; }

  /// Both engines run the same steps, so even a GPU gives them the same logits.
  void check_on_gpu(const std::shared_ptr<Backend>& backend) {
    const LoadedModel model = family.load(Json::Object{}, {.backend = backend, .kv_type = DType::f32});
    Engine waiting(model, {.step_tokens = 39, .draft = {.enabled = false}, .run_ahead = false});
    const Tokens expected = waiting.generate(prompt(40), seeded).wait().tokens;
    Engine ahead(model, {.step_tokens = 39, .draft = {.enabled = false}});
    EXPECT_EQ(ahead.generate(prompt(40), seeded).wait().tokens, expected);
    const Result again = ahead.generate(prompt(40), seeded).wait();
    EXPECT_EQ(again.cached_tokens, 39);
    EXPECT_EQ(again.tokens, expected);

    // Unseeded, so that `verify_draft` runs. A model's own draft fails only by rounding.
    Engine drafting(model,
                    {.draft = {.model = std::make_shared<LoadedModel>(model), .most_tokens = 3, .adaptive = false}});
    const Result drafted =
        drafting.generate(prompt(20), {.max_tokens = 40, .temperature = 1, .ignore_eos = true}).wait();
    EXPECT_GT(drafted.draft.accepted, drafted.draft.proposed / 2);
  }

  FamilyCase family{GetParam()};
  const GenerateOptions seeded = {.max_tokens = 24, .temperature = 0.7, .seed = 1, .ignore_eos = true};
};

TEST_P(FamilyEngine, AnswersAlikeWithRejectedDraftsFromTheCacheAndAfterPreemption) {
  const LoadedModel model = family.load();
  const auto plain = [&](const Tokens& ids) {
    return Engine(model, {.draft = {.enabled = false}}).generate(ids, seeded).wait().tokens;
  };
  const auto broken = std::make_shared<LoadedModel>(family.load(family.row.at("breaks").array().at(0)));
  Engine engine(model, {.max_sequences = 1, .draft = {.model = broken, .most_tokens = 3, .adaptive = false}});
  Stream first = engine.generate(prompt(40), seeded);
  engine.step();
  engine.step();
  Tokens edited = prompt(40);
  edited[37] = edited[37] == 1 ? 2 : 1;
  GenerateOptions urgent = seeded;
  urgent.priority = 1;
  const Result second = engine.generate(edited, urgent).wait();
  EXPECT_EQ(second.tokens, plain(edited));
  EXPECT_GE(second.cached_tokens, 24);
  EXPECT_EQ(first.wait().tokens, plain(prompt(40)));
  EXPECT_EQ(first.result().preemptions, 1);
}

TEST_P(FamilyEngine, AnswersAlikeRunningAheadAndFromACopiedPageOnCuda) {
  std::shared_ptr<Backend> backend;
  try {
    backend = open_device({.device = "cuda"}).backend;
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  check_on_gpu(backend);
}

/// A family for each kind of cache and state.
class WebGpuEngine : public FamilyEngine {};

TEST_P(WebGpuEngine, AnswersAlikeRunningAheadAndFromACopiedPage) {
  NEEDS_WEBGPU();
  check_on_gpu(shared_webgpu());
}

INSTANTIATE_TEST_SUITE_P(, WebGpuEngine, ::testing::Values("llama", "gpt_oss", "deepseek_v3", "granite4", "qwen3_5"),
                         [](const auto& row) { return row.param; });
INSTANTIATE_TEST_SUITE_P(, FamilyEngine, ::testing::ValuesIn(FamilyCase::names()),
                         [](const auto& row) { return row.param; });

}  // namespace
}  // namespace treadle::testing
