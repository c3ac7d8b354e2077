// With `deterministic`, CUDA gives a token the same bits in every batch. Without it the same comparisons must differ.
#include <gtest/gtest.h>

#include <random>

#include "families/family_case.h"
#include "support/forward.h"
#include "support/wide_model.h"
#include "treadle/backends/cuda/cuda_backend.h"
#include "treadle/core/program.h"
#include "treadle/engine/engine.h"

namespace treadle::testing {
namespace {

using Logits = std::vector<float>;

/// The family's own tokens again, from some place on: any of them is a valid id.
Tokens rotated(const Tokens& tokens, size_t first, size_t count) {
  Tokens result(count);
  for (size_t i = 0; i < count; ++i) result[i] = tokens[(first + i) % tokens.size()];
  return result;
}

/// The logits from which the engine chose each token after the prompt, while that many other requests decoded too.
/// A bias makes it repeat the last token, so that the same text can be given as a prompt.
Logits decoded_logits(const LoadedModel& model, const Tokens& prompt, int64_t tokens, int64_t others) {
  Logits logits;
  bool has_prompt = false;
  const auto keep = [&](const StepReport& step) {
    if (!has_prompt) return;
    const Logits row = step.forward.program->outputs()[0].slice(0, 0, 1).read<float>();
    logits.insert(logits.end(), row.begin(), row.end());
  };
  Engine engine(model, {.cache_tokens = (others + 1) * model.context,
                        .max_sequences = others + 1,
                        .draft = {.enabled = false},
                        .pad_steps = true,
                        .observer = {.on_step = keep}});
  engine.generate(prompt, {.max_tokens = 1}).wait();  // the next request then starts from the cache
  has_prompt = true;
  const GenerateOptions options = {
      .max_tokens = tokens, .temperature = 0, .logit_bias = {{prompt.back(), 1000}}, .ignore_eos = true};
  Stream first = engine.generate(prompt, options);
  std::vector<Stream> rest;
  for (int64_t i = 0; i < others; ++i) rest.push_back(engine.generate(rotated(prompt, i + 1, 1 + i % 7), options));
  EXPECT_GT(first.wait().cached_tokens, 0);
  return logits;
}

/// The ways of batching that give other logits than the whole prompt alone does.
std::string differences(const LoadedModel& model, Tokens tokens) {
  constexpr int64_t decoded = 6;
  std::fill(tokens.end() - decoded, tokens.end(), tokens.back());
  const Logits whole = prompt_logits(model, {tokens})[0];
  std::string found;
  const auto compare = [&](const std::string& way, const Logits& logits, size_t count) {
    if (logits.size() != count || !std::equal(logits.rbegin(), logits.rend(), whole.rbegin())) found += way + "; ";
  };
  const std::vector<Tokens> crowd = {rotated(tokens, 3, 5), tokens, rotated(tokens, 9, 41)};
  compare("among others", prompt_logits(model, crowd)[1], whole.size());
  if (!model.model->generates()) return found;

  for (const int64_t step : {1, 5, 13, 37, 200, 2048}) {
    compare("steps of " + std::to_string(step), prompt_logits(model, {tokens}, {.step_tokens = step})[0], whole.size());
  }
  compare("in chunks among others", prompt_logits(model, crowd, {.step_tokens = 37})[1], whole.size());
  const Tokens prompt(tokens.begin(), tokens.end() - decoded + 1);
  for (const int64_t others : {0, 3, 11, 63}) {
    compare("decoded among " + std::to_string(others), decoded_logits(model, prompt, decoded, others),
            decoded * whole.size() / tokens.size());
  }
  return found;
}

class DeterministicCuda : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const auto reason = cuda::why_unusable()) GTEST_SKIP() << *reason;
  }

  static std::shared_ptr<Backend> open(bool deterministic) {
    return open_device({.device = "cuda", .threads = 2, .deterministic = deterministic}).backend;
  }
};

class DeterministicCudaFamily : public DeterministicCuda, public ::testing::WithParamInterface<std::string> {};

TEST_P(DeterministicCudaFamily, GivesTheSameBitsInEveryBatch) {
  FamilyCase family(GetParam());
  const std::shared_ptr<Backend> backend = open(true);
  const LoadedModel stored = family.load(Json::Object{}, {.backend = backend});
  EXPECT_EQ(differences(stored, family.tokens), "");
  EXPECT_LT(family.error(stored), 0.02) << "the same bits, but not those of transformers";
  if (GetParam() == "gemma2_large_values") return;  // in blocks, its weights are too large for Hopper's products
  const LoadedModel quantized = family.load(Json::Object{}, {.backend = backend, .quantize = DType::q8_0});
  EXPECT_EQ(differences(quantized, family.tokens), "");
}

INSTANTIATE_TEST_SUITE_P(, DeterministicCudaFamily, ::testing::ValuesIn(FamilyCase::all_names()),
                         [](const auto& row) { return row.param; });

/// Wide and long enough for the kernels that real models take.
TEST_F(DeterministicCuda, GivesAWideModelTheSameBitsWhichItOtherwiseDoesNotGet) {
  const TemporaryFolder folder;
  const WideModel shape = {.vocabulary = 512,
                           .hidden = 1024,
                           .intermediate = 2048,
                           .layers = 2,
                           .heads = 8,
                           .kv_heads = 2,
                           .context = 1200,
                           .dtype = DType::bf16};
  shape.write(folder);
  std::mt19937 random(1);
  Tokens tokens(1100);
  for (TokenId& token : tokens) token = static_cast<TokenId>(random() % shape.vocabulary);
  const std::vector<LoadOptions> cases = {
      {}, {.quantize = quant::find_mix("q4_k_m")}, {.quantize = DType::q8_0, .kv_type = DType::q8_0}};
  for (LoadOptions options : cases) {
    SCOPED_TRACE(options.quantize ? quant::mix_name(*options.quantize) : "bf16");
    options.backend = open(true);
    EXPECT_EQ(differences(load_model(folder.path(), options), tokens), "");
    options.backend = open(false);
    EXPECT_NE(differences(load_model(folder.path(), options), tokens), "");
  }
}

}  // namespace
}  // namespace treadle::testing
