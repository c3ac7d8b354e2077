// What loading refuses and reports.
#include <gtest/gtest.h>

#include <random>

#include "models/model_folder.h"
#include "support/errors.h"
#include "support/forward.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/base/error.h"
#include "treadle/models/families/llama.h"
#include "treadle/nn/random_weights.h"

namespace treadle::testing {
namespace {

constexpr auto gguf = ModelFolder::Format::gguf;

bool holds(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

TEST(Load, RefusesABadConfigByName) {
  struct Row {
    const char* name;
    const char* members;
    const char* message;
  };
  for (const Row& row : std::initializer_list<Row>{
           {"llama", R"({"model_type": "mamba"})", R"(model_type is "mamba")"},
           {"llama", R"({"model_type": null})", "model_type is missing"},
           {"llama", R"({"hidden_act": "relu2"})", R"(hidden_act is "relu2")"},
           {"llama", R"({"rope_scaling": {"type": "dynamic", "factor": 2}})", R"(rope_scaling.type is "dynamic")"},
           {"llama", R"({"rope_parameters": {"rope_type": "longrope"}})", "rope_parameters.short_factor is missing"},
           {"llama", R"({"rope_parameters": {"sliding_attention": {}}})", "needs an entry for full_attention"},
           {"llama", R"({"rope_scaling": {"factor": 2}})", "no rope_type"},
           {"llama", R"({"rope_scaling": {"type": "linear"}})", "rope_scaling.factor is missing"},
           {"llama", R"({"rope_scaling": {"type": "linear", "factor": 0}})", "rope_scaling.factor is 0"},
           {"llama", R"({"rope_scaling": {"type": "default", "mrope_section": [2, 3, 3]}})", "mrope_section"},
           {"llama", R"({"rope_scaling": "yarn"})", "rope_scaling must be an object"},
           {"llama", R"({"rope_theta": {"__float__": "Infinity"}})", "must be finite"},
           {"llama", R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor is 0.5"},
           {"llama", R"({"quantization_config": {"quant_method": "awq"}})", R"(quant_method is "awq")"},
           {"llama", R"({"final_logit_softcapping": 30.0})", "final_logit_softcapping"},
           {"llama", R"({"index_topk": 2048})", "index_topk is 2048"},
           {"llama", R"({"is_causal": false})", "is_causal is false"},
           {"llama", R"({"per_layer_config": {"1": {"head_dim": 32}}})", "per_layer_config"},
           {"llama", R"({"num_attention_heads": 0})", "num_attention_heads is 0"},
           {"llama", R"({"num_attention_heads": 128})", "does not suit 128 heads"},
           {"llama", R"({"num_key_value_heads": 3})", "must divide the 4 heads"},
           {"llama", R"({"num_hidden_layers": 1099511627776})", "num_hidden_layers is 1099511627776"},
           {"llama", R"({"num_hidden_layers": 4097})", "from 1 to 4,096"},
           {"llama", R"({"num_attention_heads": 4096})", "does not suit 4096 heads"},
           {"llama", R"({"num_attention_heads": 4097})", "from 1 to 4,096"},
           {"llama", R"({"head_dim": 4096})", "calls for [16384, 64]"},
           {"llama", R"({"head_dim": 4097})", "from 1 to 4,096"},
           {"llama", R"({"vocab_size": 16777217})", "from 1 to 16,777,216"},
           {"llama", R"({"max_position_embeddings": 2147483648})", "from 1 to 2,147,483,647"},
           {"llama", R"({"hidden_size": -64})", "hidden_size is -64"},
           {"llama", R"({"hidden_size": "64"})", "hidden_size must be an integer"},
           {"llama", R"({"head_dim": 15})", "even width"},
           {"llama", R"({"rms_norm_eps": -1})", "rms_norm_eps is -1"},
           {"llama", R"({"vocab_size": 16777216})", "is [96, 64], but"},
           {"llama", R"({"head_dim": 32})", "calls for [128, 64]"},
           {"mistral", R"({"sliding_window": -1})", "sliding_window is -1"},
           {"qwen3", R"({"layer_types": ["full_attention", "linear_attention"]})", R"("linear_attention")"},
           {"qwen3", R"({"layer_types": ["full_attention"]})", "the model has 2 layers"},
           {"gpt2", R"({"n_head": 5})", "n_head is 5"},
           {"gpt2", R"({"n_inner": null})", "h.0.mlp.c_fc.weight is [64, 48]"},
           {"gpt2", R"({"add_cross_attention": true})", "add_cross_attention"},
       }) {
    EXPECT_ERROR(ModelFolder(row.name).edit(row.members).load(), "config.json", row.message);
  }
  EXPECT_ERROR(ModelFolder("llama").edit(R"({"num_hidden_layers": 4096})").load(), "no tensor for layers.2.");
}

TEST(Load, ChecksAFamilysDefaultsAgainstTheTensors) {
  EXPECT_ERROR(ModelFolder("qwen3").omit("head_dim").load(), "q_proj.weight is [96, 64]", "[384, 64]");
  EXPECT_ERROR(ModelFolder("llama").omit("num_key_value_heads").load(), "k_proj.weight is [32, 64]", "[64, 64]");
}

TEST(Load, NamesAGgufsOwnKeys) {
  EXPECT_ERROR(ModelFolder("qwen2", gguf).patch("qwen2", "rwkv7").load(), "model.gguf",
               R"(general.architecture is "rwkv7")", "qwen2");
  EXPECT_ERROR(ModelFolder("qwen2", gguf).patch_value("head_count", 0).load(), "qwen2.attention.head_count is 0");
  EXPECT_ERROR(ModelFolder("qwen2", gguf).patch("block_count", "other_count").load(), "qwen2.block_count is missing");
  EXPECT_ERROR(ModelFolder("qwen3", gguf).patch_value("value_length", 16).load(), "qwen3.attention.value_length is 16");
  EXPECT_ERROR(ModelFolder("llama", gguf).patch_value("dimension_count", 8).load(), "llama.rope.dimension_count is 8");
  EXPECT_ERROR(ModelFolder("yarn", gguf).patch("yarn", "xpos").load(), R"(llama.rope.scaling.type is "xpos")");
  EXPECT_ERROR(load_model(fixture("models/gguf/chat-vocabulary.gguf")), "chat-vocabulary.gguf holds no weights");
}

TEST(Load, NamesWhatIsMissing) {
  EXPECT_ERROR(load_model("/nowhere/model.gguf"), "/nowhere/model.gguf", "not found");
  EXPECT_ERROR(load_model(TemporaryFolder().path()), "has no config.json");
  EXPECT_ERROR(ModelFolder("qwen3").edit(R"({"num_hidden_layers": 3})").load(), "model.safetensors", "layers.2.");
  EXPECT_ERROR(ModelFolder("qwen2").edit(R"({"tie_word_embeddings": false})").load(), "model.safetensors",
               "lm_head.weight", "tie_word_embeddings");
  ModelFolder sharded("llama");
  std::filesystem::remove(sharded.folder.path() / "model-00002-of-00002.safetensors");
  EXPECT_ERROR(sharded.load(), "model-00002-of-00002.safetensors");
}

TEST(Load, RefusesAWeightThatIsNoFloat) {
  EXPECT_ERROR(ModelFolder("qwen2").patch(R"("BF16")", R"("I16" )").load(), "model.safetensors", "i16");
}

TEST(Load, TakesASafetensorsFileForItsFolder) {
  ModelFolder folder("qwen2");
  folder.path += "/model.safetensors";
  EXPECT_LT(folder.error(), tolerance);
}

TEST(Load, ReportsUnusedTensors) {
  ModelFolder folder("llama-biases");
  folder.edit(R"({"mlp_bias": false})").load();
  EXPECT_TRUE(holds(folder.notes, "6 tensors (model.layers.0.mlp.down_proj.bias, ")) << folder.notes;
}

TEST(Load, ReportsWhatQuantizingLeaves) {
  ModelFolder folder("llama");
  folder.load({.quantize = DType::q8_0});
  EXPECT_TRUE(holds(folder.notes, "2 tensors (model.layers.0.mlp.down_proj.weight, ")) << folder.notes;
  EXPECT_TRUE(holds(folder.notes, "multiple of 32"));
  EXPECT_ERROR(folder.load({.quantize = DType::mxfp4}), "mxfp4", "q4_k_m");
  EXPECT_ERROR(folder.load({.quantize = DType::f16}), "f16", "q4_k_m");
}

TEST(Load, ReportsEachFallbackOfAMix) {
  ModelFolder folder("llama");
  folder.load({.quantize = quant::find_mix("q4_k_m")});
  for (const char* part : {"Using q5_0 for ", "q4_k needs rows that are a multiple of 256", "Using q8_0 for 2 tensors",
                           "model.layers.1.self_attn.v_proj.weight): q6_k needs", "Keeping the format of"}) {
    EXPECT_TRUE(holds(folder.notes, part)) << part << " is not in " << folder.notes;
  }
}

TEST(Load, AThreeBitMixFavoursAttentionsOutput) {
  ModelFolder folder("llama");
  folder.load({.quantize = quant::find_mix("q3_k_m")});
  for (const char* part : {"Using q4_0 for ", "Using q5_0 for 2 tensors (model.layers.0.self_attn.o_proj.weight"}) {
    EXPECT_TRUE(holds(folder.notes, part)) << part << " is not in " << folder.notes;
  }
}

TEST(Load, MoreBitsGiveCloserLogits) {
  ModelFolder folder("llama");
  const auto error = [&](const char* mix) { return folder.error({.quantize = quant::find_mix(mix)}); };
  const double four_bits = folder.error({.quantize = DType::q4_0});
  for (const char* mix : {"q5_0", "q5_1", "q4_k_s", "q4_k_m", "q5_k_s", "q5_k_m"}) {
    EXPECT_LT(error(mix), four_bits) << mix;
    EXPECT_GT(error(mix), error("q6_k")) << mix;
  }
}

TEST(Load, SaysWhichDeviceAutoTook) {
  std::string notes;
  const Reporter reporter = {.on_note = [&](std::string_view note) { notes += note; }};
  load_model(fixture("models/qwen2"), {.device = {.device = "cpu", .threads = 1}, .reporter = reporter});
  EXPECT_EQ(notes, "");
  const LoadedModel loaded = load_model(fixture("models/qwen2"), {.device = {.threads = 1}, .reporter = reporter});
  EXPECT_TRUE(holds(notes, loaded.backend->description() + ", because ")) << notes;
}

TEST(Load, EndsInAModelOrAnErrorWhateverAFieldHolds) {
  const Json values =
      Json::parse(R"([null, 0, -1, 1, 3, 4096, 1e300, 9223372036854775807, "x", true, [], {}])", "values");
  std::mt19937 random(1);
  for (const char* name : {"yarn", "qwen3-window", "gpt2"}) {
    ModelFolder folder(name);
    const Json config = Json::read(folder.folder.path() / "config.json");
    for (int round = 0; round < 30; ++round) {
      const std::string& key = config.object()[random() % config.object().size()].first;
      const Json edit = Json::Object{{key, values.array()[random() % values.array().size()]}};
      try {
        EXPECT_GT(folder.edit(config.dump()).edit(edit.dump()).load().context, 0);
      } catch (const Error& error) {
        EXPECT_TRUE(holds(error.what(), folder.path)) << edit.dump() << ": " << error.what();
      }
    }
  }
}

TEST(Context, IsBoundedByTheTrainedLength) {
  EXPECT_EQ(ModelFolder("llama").load().context, 64);
  EXPECT_EQ(ModelFolder("gpt2").load({.context = 10}).context, 10);
  EXPECT_ERROR(ModelFolder("gpt2").load({.context = 65}), "65 tokens", "the 64 that");
  ModelFolder rotary("llama");
  EXPECT_EQ(rotary.load({.context = 65}).context, 65);
  EXPECT_TRUE(holds(rotary.notes, "trained for 64 tokens")) << rotary.notes;
  EXPECT_ERROR(ModelFolder("gpt2").load({.context = -1}), "-1");
  EXPECT_EQ(ModelFolder("yarn").edit(R"({"max_position_embeddings": 20})").load().context, 4 * 16);
  EXPECT_EQ(ModelFolder("yarn", gguf).patch_value("llama.context_length", 20).load().context, 4 * 16);
}

TEST(Registry, TakesAnArchitectureFromOutside) {
  const Architecture alpaca = {
      .name = "alpaca",
      .defaults = families::llama_defaults(),
      .build = [](const ModelConfig& config,
                  const Weights& weights) { return families::build_llama(config, weights, {.qkv_bias = true}); },
      .gguf = {.name = "guana"}};
  register_architecture(alpaca);
  EXPECT_LT(ModelFolder("qwen2").edit(R"({"model_type": "alpaca"})").error(), tolerance);
  ModelFolder renamed("qwen2", gguf);
  for (int place = 0; place < 9; ++place) renamed.patch("qwen2", "guana");  // the name, and eight keys
  EXPECT_LT(renamed.error(), tolerance);
  EXPECT_ERROR(register_architecture(alpaca), "alpaca", "already registered");
}

TEST(Registry, BuildsAModelFromAConfigAndRandomWeights) {
  const auto backend = cpu::make_backend({.threads = 1});
  const auto logits = [&](uint64_t seed) {
    RandomWeights weights(backend, {.seed = seed});
    const auto model = build_model(read_model_config(fixture("models/gpt2/config.json")), weights);
    return Sequence(*model, *backend, 4).forward(std::vector{1, 2, 3, 4});
  };
  const std::vector<float> first = logits(1);
  EXPECT_EQ(worst_error(logits(1), first, 96), 0);
  EXPECT_GT(worst_error(logits(2), first, 96), 0.5);
}

TEST(Inspect, DescribesEvenWhatCannotRun) {
  const ModelSummary folder = inspect_model(ModelFolder("qwen2").edit(R"({"model_type": "mamba"})").path);
  const ModelSummary file = inspect_model(fixture("models/gguf/qwen2.gguf"));
  constexpr int64_t parameters = 96 * 64 + 2 * (2 * 64 * 64 + 2 * 32 * 64 + 3 * 48 * 64 + 4 * 64) + 64;
  EXPECT_EQ(folder.architecture, "mamba");
  EXPECT_EQ(folder.parameters, parameters);
  EXPECT_EQ(folder.bytes, 2 * parameters);
  EXPECT_EQ(file.architecture, "qwen2");
  EXPECT_EQ(file.parameters, parameters);
  EXPECT_EQ(file.tensors.at(0).name, "token_embd.weight");
  EXPECT_EQ(file.tensors.at(0).shape, (Shape{96, 64}));
  EXPECT_EQ(file.tensors.at(0).dtype, "bf16");
}

}  // namespace
}  // namespace treadle::testing
