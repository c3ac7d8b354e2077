// Every family and RoPE kind against transformers. A new case is a row in tests/fixtures/models/make.py.
#include <gtest/gtest.h>

#include <random>

#include "models/model_folder.h"
#include "support/forward.h"
#include "treadle/backends/cpu/cpu_backend.h"

namespace treadle::testing {
namespace {

constexpr auto gguf = ModelFolder::Format::gguf;

TEST(Logits, AgreeWithTransformersFromSafetensors) {
  for (const auto& [name, model_case] : model_cases().object()) {
    ModelFolder folder(name);
    EXPECT_LT(folder.error(), tolerance) << name;
    EXPECT_EQ(folder.notes, "") << name;
  }
}

TEST(Logits, AgreeWithTransformersFromGguf) {
  for (const auto& [name, model_case] : model_cases().object()) {
    if (!model_case.at("gguf").boolean()) continue;
    ModelFolder folder(name, gguf);
    EXPECT_LT(folder.error(), tolerance) << name;
    EXPECT_EQ(folder.notes, "") << name;
  }
}

TEST(Logits, AreEqualFromBothFormats) {
  for (const char* name : {"llama", "llama-biases", "yarn", "mistral", "qwen2", "qwen3", "gpt2"}) {
    EXPECT_TRUE(ModelFolder(name).logits() == ModelFolder(name, gguf).logits()) << name;
  }
}

TEST(Logits, AgreeWithTransformersOnPrimitivesAlone) {
  const auto backend = cpu::make_backend({.threads = 1, .primitives_only = true});
  for (const char* name : {"yarn", "mistral", "qwen2", "qwen3", "gpt2"}) {
    EXPECT_LT(ModelFolder(name).error({.backend = backend}), tolerance) << name;
  }
}

TEST(Logits, DoNotDependOnHowTokensAreChunked) {
  std::mt19937 random(1);
  for (const char* name : {"mistral", "qwen3-window", "gpt2"}) {
    const LoadedModel loaded = ModelFolder(name).load();
    std::span<const int32_t> tokens = case_tokens();
    Sequence sequence(*loaded.model, *loaded.backend, std::ssize(tokens));
    std::vector<float> chunked;
    while (!tokens.empty()) {
      // The first 18 tokens take single steps, which cross the window of 8 twice.
      const size_t count =
          case_tokens().size() - tokens.size() < 18 ? 1 : std::min<size_t>(1 + random() % 12, tokens.size());
      for (const float logit : sequence.forward(tokens.first(count))) chunked.push_back(logit);
      tokens = tokens.subspan(count);
    }
    EXPECT_TRUE(chunked == logits_of(loaded, case_tokens())) << name;
  }
}

struct Edit {
  const char* name;
  const char* members;
};

TEST(Logits, ShowAWrongSetting) {
  for (
      const auto& [name, members] : std::initializer_list<Edit>{
          {"llama", R"({"rope_theta": 600})"},
          {"llama", R"({"rms_norm_eps": 1e-6})"},
          {"llama", R"({"hidden_act": "gelu"})"},
          {"llama-biases", R"({"attention_bias": false})"},
          {"linear", R"({"rope_scaling": null})"},
          {"llama3", R"({"rope_scaling": null})"},
          {"llama3", R"({"original_max_position_embeddings": 40})"},
          {"yarn",
           R"({"rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 16, "attention_factor": 1}})"},
          {"yarn",
           R"({"rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 16, "truncate": false}})"},
          {"mistral", R"({"sliding_window": 7})"},
          {"mistral", R"({"sliding_window": 9})"},
          {"ministral", R"({"layer_types": ["full_attention", "sliding_attention"]})"},
          {"qwen2", R"({"rope_theta": 10000})"},
          {"qwen2-window", R"({"max_window_layers": 2})"},
          {"qwen3", R"({"rope_theta": 10000})"},
          {"qwen3-window", R"({"use_sliding_window": false})"},
          {"gpt2", R"({"scale_attn_by_inverse_layer_idx": true})"},
      }) {
    EXPECT_GT(ModelFolder(name).edit(members).error(), 4 * tolerance) << name << " " << members;
  }
}

TEST(Logits, AreTheSameInEverySpellingOfASetting) {
  for (
      const auto& [name, members] : std::initializer_list<Edit>{
          {"llama", R"({"rope_theta": null, "rope_parameters": {"rope_type": "default", "rope_theta": 500}})"},
          {"llama", R"({"rope_theta": 10000, "rope_scaling": {}, "rope_parameters": {"rope_theta": 500}})"},
          {"llama",
           R"({"rope_theta": null, "rope_parameters": {"full_attention": {"rope_theta": 500}, "sliding_attention": {"rope_theta": 7}}})"},
          {"llama", R"({"head_dim": 16.0, "hidden_act": "swish", "partial_rotary_factor": 1.0, "sliding_window": 8})"},
          {"llama", R"({"time_step_limit": [0.0, {"__float__": "Infinity"}], "quantization_config": null})"},
          {"llama", R"({"model_type": "mistral", "sliding_window": null})"},
          {"llama", R"({"model_type": "mistral", "sliding_window": 8, "use_sliding_window": false})"},
          {"linear",
           R"({"rope_scaling": null, "rope_theta": null, "rope_parameters": {"rope_type": "linear", "factor": 4, "rope_theta": 500}})"},
          {"linear", R"({"rope_theta": null, "rope_parameters": {"rope_type": "default", "rope_theta": 500}})"},
          {"yarn", R"({"rope_scaling": {"type": "yarn", "factor": 4}, "max_position_embeddings": 16})"},
          {"yarn", R"({"rope_scaling": {"type": "yarn", "factor": 4}, "original_max_position_embeddings": 16})"},
          {"ministral", R"({"model_type": "mistral"})"},
          {"qwen2", R"({"use_sliding_window": false, "max_window_layers": 0})"},
          {"qwen2-window", R"({"max_window_layers": 28, "layer_types": ["full_attention", "sliding_attention"]})"},
      }) {
    EXPECT_LT(ModelFolder(name).edit(members).error(), tolerance) << name << " " << members;
  }
}

TEST(Logits, FollowEachLayerTypesOwnRope) {
  const auto with_thetas = [](const std::string& full, const std::string& sliding) {
    return ModelFolder("qwen3-window")
        .edit(R"({"rope_parameters": {"full_attention": {"rope_theta": )" + full +
              R"(}, "sliding_attention": {"rope_theta": )" + sliding + "}}}")
        .error();
  };
  EXPECT_LT(with_thetas("500", "500"), tolerance);
  EXPECT_GT(with_thetas("50", "500"), 4 * tolerance);
  EXPECT_GT(with_thetas("500", "50"), 4 * tolerance);
}

TEST(Logits, ComeFromTheTextConfigOfAMultimodalCheckpoint) {
  ModelFolder folder("qwen2");
  Json text = Json::read(folder.folder.path() / "config.json");
  text.set("tie_word_embeddings", nullptr);
  const Json outer =
      Json::Object{{"model_type", "llava"}, {"hidden_size", 7}, {"tie_word_embeddings", true}, {"text_config", text}};
  folder.folder.write("config.json", outer.dump());
  EXPECT_LT(folder.error(), tolerance);
}

TEST(Logits, UseTheFamilysDefaultsForOmittedFields) {
  EXPECT_TRUE(ModelFolder("llama").omit("rope_theta").omit("rms_norm_eps").logits() ==
              ModelFolder("llama").edit(R"({"rope_theta": 10000, "rms_norm_eps": 1e-6})").logits());
  EXPECT_EQ(ModelFolder("mistral").omit("sliding_window").load().model->cache_specs()[1].window, 4096);
  EXPECT_EQ(ModelFolder("qwen2").omit("max_position_embeddings").load().model->trained_length(), 32768);
}

TEST(Logits, StayCloseAfterQuantizing) {
  for (const char* name : {"llama", "gpt2"}) {
    ModelFolder folder(name);
    const double eight_bits = folder.error({.quantize = DType::q8_0});
    EXPECT_GT(eight_bits, folder.error()) << name;
    EXPECT_LT(eight_bits, 0.1) << name;
    EXPECT_GT(folder.error({.quantize = DType::q4_0}), 2 * eight_bits) << name;
    EXPECT_TRUE(folder.logits({.quantize = DType::q4_0}) == ModelFolder(name, gguf).logits({.quantize = DType::q4_0}))
        << name;
  }
}

}  // namespace
}  // namespace treadle::testing
