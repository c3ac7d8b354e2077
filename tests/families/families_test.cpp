// What every family must show. A new family is a row in tests/fixtures/families/rows, and nothing here.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "families/family_case.h"
#include "support/errors.h"
#include "support/forward.h"
#include "support/webgpu.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/base/error.h"
#include "treadle/engine/engine.h"
#include "treadle/models/architecture.h"

namespace treadle::testing {
namespace {

constexpr double tolerance = 0.005;
constexpr double f16_tolerance = 0.02;
constexpr double cuda_tolerance = f16_tolerance;

std::vector<float> outputs_of(const LoadedModel& model, std::span<const TokenId> tokens) {
  return model.model->generates() ? logits_of(model, tokens)
                                  : prompt_logits(model, {{tokens.begin(), tokens.end()}})[0];
}

class Family : public ::testing::TestWithParam<std::string> {
 protected:
  /// The same tokens in another order, so that a sequence that reads its neighbour's pages or state goes wrong.
  Tokens other_tokens(int64_t count) const { return {family.tokens.rbegin(), family.tokens.rbegin() + count}; }

  FamilyCase family{GetParam()};
  const Json unedited = Json::Object{};
};

/// What only a family that generates text can show.
class GeneratingFamily : public Family {};

TEST_P(Family, AgreesWithTransformersFromSafetensors) {
  EXPECT_LT(family.error(family.load()), tolerance);
  EXPECT_EQ(family.notes.empty(), family.config.find("vision_config") == nullptr) << family.notes;
}

TEST_P(GeneratingFamily, ReadsItsConfigurationAsTransformersWritesIt) {
  EXPECT_LT(family.error(family.load_with(family.saved_config)), tolerance);
}

TEST_P(GeneratingFamily, LoadsAsTheTextModelOfAMultimodalCheckpoint) {
  const Json outer =
      Json::Object{{"model_type", "llava"}, {"hidden_size", 7}, {"text_config", text_part(family.config)}};
  EXPECT_LT(family.error(family.load_with(outer)), tolerance);
}

TEST_P(Family, AgreesWithTransformersFromGguf) {
  if (!family.row.at("gguf").boolean()) GTEST_SKIP() << "GGUF cannot hold this configuration.";
  EXPECT_LT(family.error(family.load_file(family.gguf)), tolerance);
  EXPECT_EQ(family.notes, "");
}

TEST_P(GeneratingFamily, AgreesWithTransformersFromAnotherConvertersGguf) {
  const char* converted = std::getenv("TREADLE_CONVERTED");
  if (converted == nullptr || !family.row.at("gguf").boolean()) GTEST_SKIP() << "See make.py --into.";
  EXPECT_LT(family.error(family.load_file(std::filesystem::path(converted) / (GetParam() + ".gguf"))), tolerance);
  EXPECT_EQ(family.notes, "");
}

TEST_P(Family, AgreesWithTransformersOnPrimitivesAlone) {
  constexpr size_t count = 20;
  const LoadedModel model =
      family.load(unedited, {.backend = cpu::make_backend({.threads = 1, .primitives_only = true})});
  if (model.model->generates()) {  // an encoder's first tokens depend on its last
    family.tokens.resize(count);
    family.expected.resize(count * family.width);
  }
  EXPECT_LT(worst_error(outputs_of(model, family.tokens), family.expected, family.width), tolerance);
}

TEST_P(Family, ShowsEachWrongSetting) {
  ASSERT_FALSE(family.row.at("breaks").array().empty());
  for (const Json& edits : family.row.at("breaks").array()) {
    EXPECT_GT(family.error(family.load(edits)), 4 * tolerance) << edits.dump();
  }
}

TEST_P(Family, RefusesByNameWhatItDoesNotImplement) {
  Json::Array refusals = family.row.at("refusals").array();
  if (family.load().model->generates()) refusals.emplace_back(Json::Object{{"clip_qkv", 8}});
  for (const Json& edits : refusals) EXPECT_ERROR(family.load(edits), edits.object()[0].first) << edits.dump();
}

TEST_P(Family, HasTheDefaultsOfTransformers) {
  const Architecture& architecture = find_architecture(read_model_config(family.folder / "config.json"));
  int compared = 0;
  for (const auto& [key, value] : architecture.defaults) {
    const Json* expected = family.row.at("defaults").find(key);
    if (expected == nullptr || value.is_null()) continue;
    EXPECT_TRUE(value.is_number() && expected->is_number() ? value.number() == expected->number() : value == *expected)
        << key << " is " << value.dump() << ", not " << expected->dump();
    ++compared;
  }
  EXPECT_GT(compared, 3);
}

TEST_P(GeneratingFamily, NeedsAHeadUnlessItIsTied) {
  const Json* tied = family.saved_config.find("tie_word_embeddings");
  if (tied != nullptr && tied->boolean()) {
    EXPECT_ERROR(family.load(Json::Object{{"tie_word_embeddings", false}}), "lm_head.weight");
  } else {
    EXPECT_LT(family.error(family.load(Json::Object{{"tie_word_embeddings", true}})), tolerance);
  }
}

TEST_P(Family, EndsInAModelOrAnErrorWhateverAFieldHolds) {
  const Json values = Json::parse(R"([null, 0, -1, 3, 4611686018427387904, [], {"1": 1}])", "values");
  int refused = 0;
  for (const auto& [key, usual] : text_part(family.config).object()) {
    for (const Json& value : values.array()) {
      try {
        outputs_of(family.load(Json::Object{{key, value}}), std::span(family.tokens).first(2));
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 20);
}

TEST_P(Family, GivesTheSameBitsWholeInChunksTokenByTokenAndAmongOthers) {
  for (const std::optional<DType> format : {std::optional<DType>(), std::optional(DType::q8_0)}) {
    const LoadedModel model = family.load(unedited, {.quantize = format});
    const std::vector<float> whole = prompt_logits(model, {family.tokens})[0];
    ASSERT_EQ(whole.size(), family.expected.size());
    EXPECT_TRUE(prompt_logits(model, {family.tokens}, {.step_tokens = 13})[0] == whole);
    EXPECT_TRUE(prompt_logits(model, {family.tokens}, {.step_tokens = 1})[0] == whole);

    const LoadedModel threaded =
        family.load(unedited, {.backend = cpu::make_backend({.threads = 2}), .quantize = format});
    const std::vector<Tokens> crowd = {other_tokens(5), family.tokens, other_tokens(41)};
    EXPECT_TRUE(prompt_logits(threaded, crowd)[1] == whole);
    EXPECT_TRUE(prompt_logits(threaded, crowd, {.step_tokens = 37})[1] == whole);
  }
}

TEST_P(GeneratingFamily, GivesTheSameBitsWithItsWeightsOnTwoDevices) {
  const LoadedModel split =
      family.load(unedited, {.overflow = cpu::make_backend({.threads = 1}), .least_overflow = 1 << 30});
  EXPECT_NE(family.notes.find("Splitting the model"), std::string::npos) << family.notes;
  EXPECT_TRUE(prompt_logits(split, {family.tokens})[0] == prompt_logits(family.load(), {family.tokens})[0]);
}

TEST_P(GeneratingFamily, DecodesWhatItPredictsInAPromptWithOrWithoutTheCache) {
  const LoadedModel model = family.load();
  Engine engine(model, {.cache_tokens = 512});
  const GenerateOptions greedy = {.max_tokens = 30, .temperature = 0, .ignore_eos = true};
  Tokens text(family.tokens.begin(), family.tokens.begin() + 40);
  Stream neighbour = engine.generate(other_tokens(9), greedy);
  const Tokens answer = engine.generate(text, greedy).wait().tokens;
  ASSERT_EQ(answer.size(), 30U);
  EXPECT_EQ(engine.generate(text, greedy).wait().tokens, answer);

  text.insert(text.end(), answer.begin(), answer.end());
  const std::vector<float> logits = prompt_logits(model, {text})[0];
  const size_t width = logits.size() / text.size();
  for (size_t position = 40; position < text.size(); ++position) {
    const std::span row = std::span(logits).subspan((position - 1) * width, width);
    EXPECT_EQ(std::ranges::max_element(row) - row.begin(), text[position]) << position;
  }
}

TEST_P(Family, StaysCloseWithAnF16Cache) {
  const double error = family.error(family.load(unedited, {.kv_type = DType::f16}));
  RecordProperty("error", std::to_string(error));
  EXPECT_LT(error, f16_tolerance);
}

TEST_P(Family, AgreesWithTransformersOnCuda) {
  std::shared_ptr<Backend> backend;
  try {
    backend = open_device({.device = "cuda"}).backend;
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const LoadedModel model = family.load(unedited, {.backend = backend, .kv_type = DType::f32});
  for (const int64_t step : {512, 13, 1}) {
    const double error = family.error(model, {.step_tokens = step});
    RecordProperty("error_in_steps_of_" + std::to_string(step), std::to_string(error));
    EXPECT_LT(error, cuda_tolerance) << step;
  }
  const std::vector<float> among_others = prompt_logits(model, {other_tokens(5), family.tokens, other_tokens(41)})[1];
  EXPECT_LT(worst_error(among_others, family.expected, family.width), cuda_tolerance);
  // Only an f16 cache takes attention to the tensor cores.
  const LoadedModel rounded = family.load(unedited, {.backend = backend, .kv_type = DType::f16});
  for (const int64_t step : {512, 1}) EXPECT_LT(family.error(rounded, {.step_tokens = step}), cuda_tolerance) << step;
  if (!model.model->generates()) return;
  const LoadOptions split = {
      .backend = backend, .overflow = cpu::make_backend({.threads = 1}), .least_overflow = 20'000};
  EXPECT_LT(family.error(family.load(unedited, split), {.step_tokens = 13}), cuda_tolerance) << family.notes;
}

TEST_P(Family, AgreesWithTransformersOnWebGpu) {
  NEEDS_WEBGPU();
  const LoadedModel model = family.load(unedited, {.backend = shared_webgpu()});
  const std::vector<float> among_others = prompt_logits(model, {other_tokens(5), family.tokens})[1];
  EXPECT_LT(worst_error(among_others, family.expected, family.width), tolerance);
  // Steps of a few tokens take other shaders.
  const LoadedModel plain = family.load(unedited, {.backend = shared_webgpu(true), .kv_type = DType::f16});
  EXPECT_LT(family.error(plain, {.step_tokens = 3}), f16_tolerance);
}

INSTANTIATE_TEST_SUITE_P(, Family, ::testing::ValuesIn(FamilyCase::all_names()),
                         [](const auto& row) { return row.param; });
INSTANTIATE_TEST_SUITE_P(, GeneratingFamily, ::testing::ValuesIn(FamilyCase::names()),
                         [](const auto& row) { return row.param; });

}  // namespace
}  // namespace treadle::testing
