#include "treadle/measure/layer_trace.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "support/errors.h"
#include "support/files.h"
#include "treadle/base/file.h"
#include "treadle/base/json.h"
#include "treadle/models/load.h"

namespace treadle {
namespace {

using Values = std::vector<float>;

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr uint16_t bf16_nan = 0x7FC0;
constexpr uint16_t bf16_infinity = 0x7F80;
constexpr uint16_t bf16_four = 0x4080;
const std::vector<TokenId> prompt{10, 11, 12, 13, 14, 15, 16, 17, 18, 19};

LoadedModel fixture_model(const std::string& name, LoadOptions options = {}) {
  options.device.threads = 1;
  return load_model(testing::fixture("models/" + name).string(), options);
}

/// The chat model (two layers, 64 wide, in bf16) with `count` values of one tensor overwritten, from `first` on.
LoadedModel chat_with(const std::string& tensor, uint16_t value, size_t first, size_t count = 1) {
  std::string file = read_file(testing::fixture("models/chat/model.safetensors"));
  uint64_t header_size = 0;
  std::memcpy(&header_size, file.data(), sizeof(header_size));
  const Json header = Json::parse(file.substr(8, header_size), "the header");
  char* data = file.data() + 8 + header_size + header.at(tensor).at("data_offsets").array()[0].integer();
  for (size_t i = first; i < first + count; ++i) std::memcpy(data + 2 * i, &value, 2);
  const testing::TemporaryFolder folder;
  folder.write("config.json", read_file(testing::fixture("models/chat/config.json")));
  folder.write("model.safetensors", file);
  return load_model(folder.path().string(), {.device = {.threads = 1}});
}

TEST(ValueStatistics, AgreeWithTwoPassesInAnyPieces) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 50; ++trial) {
    std::normal_distribution<float> normal(trial % 2 == 0 ? 0 : 1e6F, 1);
    Values values(1 + random() % 300);
    for (float& value : values) value = normal(random);
    long double mean = 0;
    long double variance = 0;
    for (const long double value : values) mean += value / values.size();
    for (const long double value : values) variance += (value - mean) * (value - mean) / values.size();

    ValueStatistics statistics;
    const size_t cut = random() % values.size();
    statistics.add(std::span(values).first(cut));
    statistics.add(Values{not_a_number, -infinity, infinity});
    statistics.add(std::span(values).subspan(cut));
    ASSERT_EQ(statistics.min(), std::ranges::min(values));
    ASSERT_EQ(statistics.max(), std::ranges::max(values));
    ASSERT_NEAR(statistics.mean(), mean, 1e-8);
    ASSERT_NEAR(statistics.standard_deviation(), std::sqrt(variance), 1e-8);
    ASSERT_EQ(statistics.non_finite(), 3);
  }
}

TEST(ValueStatistics, OfNoFiniteValueAreNotNumbers) {
  ValueStatistics statistics;
  statistics.add(Values{not_a_number});
  for (const double value : {statistics.min(), statistics.max(), statistics.mean(), statistics.standard_deviation()}) {
    EXPECT_TRUE(std::isnan(value));
  }
}

TEST(RelativeError, FollowsItsDefinition) {
  EXPECT_DOUBLE_EQ(relative_error(Values{3, 5}, Values{3, 4}), 0.2);
  EXPECT_DOUBLE_EQ(relative_error(Values{3, 5, not_a_number, infinity}, Values{3, 4, not_a_number, infinity}), 0.2);
  EXPECT_EQ(relative_error(Values{0}, Values{0}), 0);
  EXPECT_EQ(relative_error(Values{1}, Values{0}), infinity);
  EXPECT_EQ(relative_error(Values{1, not_a_number}, Values{1, 2}), infinity);
  EXPECT_EQ(relative_error(Values{1, 2}, Values{1, not_a_number}), infinity);
  EXPECT_ERROR(relative_error(Values(1), Values(2)), "1 values", "with 2");
}

TEST(LayerTrace, AgreesWithTransformersInOneStepOrSeveral) {
  const Json expected = Json::read(testing::fixture("measure/layers.json"));
  std::vector<TokenId> ids;
  for (const Json& id : expected.at("prompt").array()) ids.push_back(static_cast<TokenId>(id.integer()));
  const LoadedModel model = fixture_model(expected.at("model").string());
  const LoadedModel reference = fixture_model(expected.at("reference").string());
  for (const int64_t step_tokens : {512, 5, 1}) {
    const LayerTrace trace =
        trace_layers(model, ids, {.reference = reference, .repeat = 1, .step_tokens = step_tokens});
    std::vector<std::string> names;
    for (const TracedLayer& layer : trace.layers) {
      const Json& wanted = expected.at("layers").array().at(names.size());
      names.push_back(layer.name);
      const double tolerance = 0.005 * wanted.at("std").number();  // allows for an f16 KV cache
      EXPECT_NEAR(layer.values.min(), wanted.at("min").number(), tolerance) << layer.name;
      EXPECT_NEAR(layer.values.max(), wanted.at("max").number(), tolerance) << layer.name;
      EXPECT_NEAR(layer.values.mean(), wanted.at("mean").number(), tolerance / 10) << layer.name;
      EXPECT_NEAR(layer.values.standard_deviation(), wanted.at("std").number(), tolerance / 10) << layer.name;
      EXPECT_NEAR(layer.error->relative_error, wanted.at("relative_error").number(), 0.005) << layer.name;
      EXPECT_EQ(layer.error->position, wanted.at("worst_token").integer()) << layer.name;
    }
    EXPECT_EQ(names, (std::vector<std::string>{"embed", "layer 0", "layer 1", "lm_head"}));
    EXPECT_FALSE(trace.first_non_finite);
  }
}

TEST(LayerTrace, TimesAreTheMedianOfTheRunsAfterTheFirst) {
  Trace events;
  const LayerTrace trace =
      trace_layers(fixture_model("chat"), prompt, {.repeat = 3, .step_tokens = 5, .trace = &events});
  std::vector<double> runs(4);
  for (const TraceEvent& event : events) {
    if (event.layer == 1) runs.at(event.pass / 2) += event.duration_ms;
  }
  std::sort(runs.begin() + 1, runs.end());
  EXPECT_NEAR(trace.layers[2].duration_ms, runs[2], 1e-9);
}

TEST(LayerTrace, LocatesAPlantedValue) {
  struct Case {
    std::string tensor;
    size_t row, column;
    size_t layer;
    int64_t position, index;
  };
  for (const Case& planted :
       {Case{"model.embed_tokens.weight", 17, 9, 0, 7, 9}, Case{"model.layers.0.mlp.down_proj.weight", 3, 0, 1, 0, 3},
        Case{"model.layers.1.mlp.down_proj.weight", 40, 2, 2, 0, 40}, Case{"lm_head.weight", 300, 1, 3, 9, 300}}) {
    for (const uint16_t value : {bf16_nan, bf16_infinity}) {
      const LoadedModel model = chat_with(planted.tensor, value, planted.row * 64 + planted.column);
      const LayerTrace trace = trace_layers(model, prompt, {.repeat = 1, .step_tokens = 4});
      const NonFiniteValue found = trace.first_non_finite.value();
      EXPECT_EQ(std::tuple(found.layer, found.position, found.index),
                std::tuple(planted.layer, planted.position, planted.index))
          << planted.tensor;
      EXPECT_EQ(std::isnan(found.value), value == bf16_nan) << planted.tensor;
      for (size_t layer = 0; layer < 4; ++layer) {
        EXPECT_EQ(trace.layers.at(layer).values.non_finite() > 0, layer >= planted.layer) << planted.tensor;
      }
    }
  }
}

TEST(LayerTrace, PartsAtTheLayerThatWasAltered) {
  const LoadedModel reference = fixture_model("chat");
  for (const auto& [tensor, altered] : {std::pair<std::string, size_t>{"model.layers.0.self_attn.o_proj.weight", 1},
                                        {"model.layers.1.mlp.down_proj.weight", 2},
                                        {"lm_head.weight", 3}}) {
    const LoadedModel model = chat_with(tensor, bf16_four, 0, 8);
    const LayerTrace trace = trace_layers(model, prompt, {.reference = reference, .repeat = 1, .step_tokens = 4});
    EXPECT_EQ(trace.first_divergence, altered) << tensor;
    EXPECT_EQ(trace.layers[altered - 1].error->relative_error, 0) << tensor;
  }
}

TEST(LayerTrace, TheThresholdDecidesWhetherTwoPrecisionsPart) {
  const LoadedModel reference = fixture_model("chat");
  const auto parting = [&](const LoadedModel& model, double threshold) {
    return trace_layers(model, prompt, {.reference = reference, .threshold = threshold, .repeat = 1}).first_divergence;
  };
  const LoadedModel rounded = fixture_model("chat", {.quantize = DType::q8_0});
  EXPECT_EQ(parting(rounded, 0), 1) << "an embedding that is not also the head keeps its format";
  EXPECT_EQ(parting(rounded, 0.5), std::nullopt);
  EXPECT_EQ(parting(reference, 0), std::nullopt);
  EXPECT_EQ(parting(chat_with("model.layers.1.mlp.down_proj.weight", bf16_nan, 0), 1000), 2);
}

TEST(LayerTrace, MayFillTheContextButRefusesWhatItCannotFollow) {
  const LoadedModel model = fixture_model("gpt2");
  EXPECT_EQ(trace_layers(model, std::vector<TokenId>(64, 1), {.repeat = 1}).layers.back().name, "lm_head");
  EXPECT_ERROR(trace_layers(model, std::vector<TokenId>(65, 1)), "65 tokens", "holds 64");
  EXPECT_ERROR(trace_layers(model, {}), "empty");
  EXPECT_ERROR(trace_layers(model, {1, 96}), "id 96");
  EXPECT_ERROR(trace_layers(model, prompt, {.repeat = 0}), "repeat");
  EXPECT_ERROR(trace_layers(model, prompt, {.reference = fixture_model("chat")}), "vocabulary of 96", "320");
}

}  // namespace
}  // namespace treadle
