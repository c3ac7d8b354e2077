// Trained models against transformers. The first run downloads them into the Hugging Face cache.
#include <gtest/gtest.h>

#include "support/files.h"
#include "support/forward.h"
#include "support/webgpu.h"
#include "treadle/engine/engine.h"
#include "treadle/io/safetensors.h"
#include "treadle/models/load.h"

namespace treadle::testing {
namespace {

/// The worst relative error of a position, over the columns that the fixture keeps.
double error_of(const std::string& name, const std::string& key, const LoadOptions& options = {}) {
  const SafetensorsFile expected(fixture("models/real.safetensors"));
  const std::vector<int32_t> tokens = expected.find(key + ".tokens")->tensor().read<int32_t>();
  const std::vector<int32_t> columns = expected.find(key + ".columns")->tensor().read<int32_t>();

  const LoadedModel loaded = load_model(name, options);
  const std::vector<float> logits = logits_of(loaded, tokens);
  std::vector<float> kept;
  for (size_t row = 0; row < tokens.size(); ++row) {
    for (const int32_t column : columns) kept.push_back(logits.at(row * loaded.model->vocabulary() + column));
  }
  return worst_error(kept, floats_of(expected.find(key + ".logits")->tensor()), columns.size());
}

TEST(RealModel, SmolLm2AgreesWithTransformers) {
  EXPECT_LT(error_of("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm2"), 0.005);
}

TEST(RealModel, Gpt2AgreesWithTransformers) { EXPECT_LT(error_of("openai-community/gpt2", "gpt2"), 0.005); }

// Its f32 embedding has 147 MiB, and lavapipe binds 128.
TEST(RealModel, Gpt2AgreesWithTransformersOnWebGpu) {
  NEEDS_WEBGPU();
  EXPECT_LT(error_of("openai-community/gpt2", "gpt2", {.backend = shared_webgpu()}), 0.005);
}

TEST(RealModel, SmolLm2WritesTheSameOnWebGpuAsOnTheCpu) {
  NEEDS_WEBGPU();
  const auto greedy = [](const LoadOptions& options) {
    const LoadedModel model = load_model("HuggingFaceTB/SmolLM2-135M-Instruct", options);
    const GenerateOptions few = {.max_tokens = 8, .temperature = 0};
    return Engine(model, {.draft = {.enabled = false}}).chat({{"user", "Why is the sky blue?"}}, few).wait().tokens;
  };
  const std::vector<TokenId> expected = greedy({.device = {.device = "cpu"}});
  ASSERT_EQ(expected.size(), 8U);
  EXPECT_EQ(greedy({.backend = shared_webgpu()}), expected);
}

// Why float weights get an f32 cache unless the user asks for another.
TEST(RealModel, AnF16CacheCostsGpt2MoreThanThat) {
  const double error = error_of("openai-community/gpt2", "gpt2", {.kv_type = DType::f16});
  EXPECT_GT(error, 0.005);
  EXPECT_LT(error, 0.05);
}

}  // namespace
}  // namespace treadle::testing
