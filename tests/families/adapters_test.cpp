// Saving models and adapters, for every family; and adapters that PEFT made.
#include <gtest/gtest.h>

#include <cstdlib>
#include <set>

#include "families/family_case.h"
#include "support/errors.h"
#include "support/forward.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/core/autograd.h"
#include "treadle/engine/engine.h"
#include "treadle/io/safetensors.h"
#include "treadle/io/safetensors_writer.h"
#include "treadle/models/convert.h"
#include "treadle/models/trainable.h"
#include "treadle/nn/random_weights.h"

namespace treadle::testing {
namespace {

namespace fs = std::filesystem;

constexpr int64_t vocabulary = 64;
constexpr int64_t compared_tokens = 12;
constexpr double tolerance = 1e-3;

LoadOptions on_cpu(std::vector<std::string> adapters = {}) {
  static const std::shared_ptr<Backend> backend = cpu::make_backend({.threads = 1});
  return {.backend = backend, .context = 64, .adapters = std::move(adapters)};
}

std::vector<float> first_logits(const FamilyCase& family, const LoadedModel& model) {
  const NoGradient inference;
  return prompt_logits(model, {Tokens(family.tokens.begin(), family.tokens.begin() + compared_tokens)})[0];
}

/// Stands for training.
void disturb(const TrainableModel& model) {
  for (const ModelParameter& parameter : model.parameters()) {
    std::vector<float> values = parameter.tensor.read<float>();
    const std::vector<float> noise = draw_weight({parameter.name, parameter.tensor.shape()}, {.deviation = 0.1f});
    for (size_t i = 0; i < values.size(); ++i) values[i] += noise[i];
    parameter.tensor.write(values);
  }
}

/// TREADLE_SAVED keeps the folders, for tests/fixtures/adapters/check.py.
class FamilySaving : public ::testing::TestWithParam<std::string> {
 protected:
  FamilySaving() {
    const Json* lender = family.row.find("weights_of");
    fs::create_directories(base);
    for (const fs::path& file :
         {family.folder / "config.json",
          (lender ? fixture("families/" + lender->string()) : family.folder) / "model.safetensors"}) {
      fs::copy(file, base, fs::copy_options::overwrite_existing);
    }
  }

  std::vector<float> logits(const fs::path& model, std::vector<std::string> adapters = {}) {
    return first_logits(family, load_model(model, loading(std::move(adapters))));
  }

  /// LongRoPE's factors follow the context, and transformers' follow the few tokens that are compared.
  static LoadOptions loading(std::vector<std::string> adapters = {}) {
    LoadOptions options = on_cpu(std::move(adapters));
    options.context = compared_tokens;
    return options;
  }

  /// Disturbs and saves it, and returns its logits.
  std::vector<float> save(const TrainableModel& model, const std::string& name) {
    disturb(model);
    model.save(root / name);
    const std::vector<float> values = first_logits(family, model.loaded());
    Backend& backend = *model.loaded().backend;
    const Tensor tokens =
        Tensor::from(family.tokens, {std::ssize(family.tokens)}, backend).slice(0, 0, compared_tokens);
    write_safetensors(root / (name + ".logits"),
                      {OutgoingTensor::of("tokens", tokens),
                       OutgoingTensor::of("logits", Tensor::from(values, {compared_tokens, vocabulary}, backend))});
    return values;
  }

  FamilyCase family{GetParam()};
  const TemporaryFolder temporary;
  const char* const kept = std::getenv("TREADLE_SAVED");
  const fs::path root = kept != nullptr ? fs::path(kept) / GetParam() : temporary.path();
  const fs::path base = root / "base";
};

TEST_P(FamilySaving, WritesTheTensorsThatTransformersWrote) {
  const TrainableModel model(base, {.load = loading()});
  model.save(root / "same");
  EXPECT_LT(worst_error(logits(root / "same"), logits(base), vocabulary), tolerance);
  if (family.config.find("vision_config") != nullptr || family.config.find("quantization_config") != nullptr) return;
  const SafetensorsFile theirs(base);
  const SafetensorsFile ours(root / "same");
  EXPECT_TRUE(family.row.find("weights_of") != nullptr || ours.tensors().size() == theirs.tensors().size());
  for (const TensorEntry& entry : ours.tensors()) {
    const TensorEntry* original = theirs.find(entry.name);
    ASSERT_NE(original, nullptr) << entry.name;
    EXPECT_EQ(entry.shape, original->shape) << entry.name;
    const std::vector<float> expected = floats_of(original->tensor());
    EXPECT_LT(worst_error(floats_of(entry.tensor()), expected, expected.size()), 1e-6) << entry.name;
  }
}

TEST_P(FamilySaving, StartsFromSeededRandomWeightsAndSavesThem) {
  const std::string config = base / "config.json";
  const TrainableModel model(config, {.load = loading(), .seed = 1});
  const std::vector<float> start = first_logits(family, model.loaded());
  EXPECT_EQ(first_logits(family, TrainableModel(config, {.load = loading(), .seed = 1}).loaded()), start);
  EXPECT_NE(first_logits(family, TrainableModel(config, {.load = loading(), .seed = 2}).loaded()), start);
  std::set<std::string> names;
  for (const ModelParameter& parameter : model.parameters()) {
    EXPECT_TRUE(names.insert(parameter.name).second && is_parameter(parameter.tensor)) << parameter.name;
  }
  const std::vector<float> trained = save(model, "random");
  EXPECT_LT(worst_error(logits(root / "random"), trained, vocabulary), tolerance);
}

TEST_P(FamilySaving, TrainsAnAdapterOnGgufThatFitsSafetensorsAndMerges) {
  const fs::path frozen = family.row.at("gguf").boolean() ? family.folder / "model.gguf" : base;
  const TrainableModel model(frozen, {.load = loading(), .lora_rank = 3});
  const std::vector<float> plain = logits(frozen);
  EXPECT_EQ(first_logits(family, model.loaded()), plain);
  const std::vector<float> trained = save(model, "adapter");
  EXPECT_GT(worst_error(trained, plain, vocabulary), 20 * tolerance);

  const std::string adapter = root / "adapter";
  EXPECT_EQ(logits(frozen, {adapter}), trained);
  EXPECT_EQ(first_logits(family, TrainableModel(frozen, {.load = loading({adapter})}).loaded()), trained);
  EXPECT_LT(worst_error(logits(base, {adapter}), trained, vocabulary), tolerance);
  convert_model(base, root / "merged", {.adapter = adapter, .format = DType::f32});
  EXPECT_LT(worst_error(logits(root / "merged"), trained, vocabulary), tolerance);
  if (frozen == base) return;
  convert_model(frozen, root / "merged.gguf", {.adapter = adapter, .format = DType::f32});
  EXPECT_LT(worst_error(logits(root / "merged.gguf"), trained, vocabulary), tolerance);
}

/// Covers pages, windows and recurrent state.
TEST_P(FamilySaving, MixesAdaptersInABatchAndInTheCacheWithoutChangingAnAnswer) {
  for (const int64_t rank : {2, 5}) {
    const TrainableModel model(base, {.load = on_cpu(), .lora_rank = rank});
    disturb(model);
    model.save(temporary.path() / (rank == 2 ? "a" : "b"));
  }
  const Tokens prompt(family.tokens.begin(), family.tokens.begin() + 36);
  const auto answer = [&](Engine& engine, const std::string& adapter) {
    return engine.generate(prompt, {.max_tokens = 6, .adapter = adapter, .ignore_eos = true, .logprobs = 0});
  };
  const auto logprobs = [](Stream stream) {
    std::vector<float> values;
    for (const Piece& piece : stream) values.push_back(piece.logprobs->chosen.logprob);
    return values;
  };
  const auto draft = std::make_shared<LoadedModel>(load_model(base, on_cpu()));
  Engine shared(load_model(base, on_cpu({temporary.path() / "a", temporary.path() / "b"})),
                {.cache_tokens = 512, .draft = {.model = draft, .most_tokens = 2, .adaptive = false}});
  const std::vector<std::string> names = {"a", "", "b"};
  std::vector<Stream> together;
  for (const std::string& name : names) together.push_back(answer(shared, name));
  for (size_t i = 0; i < names.size(); ++i) {
    Engine alone(names[i].empty() ? *draft : load_model(base, on_cpu({temporary.path() / names[i]})),
                 {.draft = {.enabled = false}});
    const std::vector<float> expected = logprobs(answer(alone, names[i]));
    EXPECT_EQ(logprobs(std::move(together[i])), expected) << names[i];
    EXPECT_EQ(logprobs(answer(shared, names[i])), expected) << names[i];
    EXPECT_GE(answer(shared, names[i]).wait().cached_tokens, 20) << names[i];
  }
}

INSTANTIATE_TEST_SUITE_P(, FamilySaving, ::testing::ValuesIn(FamilyCase::names()),
                         [](const auto& row) { return row.param; });

TEST(Adapters, GivePeftsLogitsOnSafetensorsAndOnGguf) {
  int checked = 0;
  for (const std::string& name : FamilyCase::names()) {
    const fs::path adapter = fixture("adapters") / name;
    if (!fs::exists(adapter)) continue;
    FamilyCase family(name);
    const std::vector<float> expected =
        floats_of(SafetensorsFile(adapter / "expected.safetensors").tensors()[0].tensor());
    const auto error = [&](const LoadedModel& model) {
      return worst_error(first_logits(family, model), expected, vocabulary);
    };
    EXPECT_GT(error(family.load()), 10 * tolerance) << name;
    EXPECT_LT(error(family.load(Json::Object{}, on_cpu({adapter}))), tolerance) << name;
    if (family.row.at("gguf").boolean()) {
      EXPECT_LT(error(family.load_file(family.folder / "model.gguf", on_cpu({adapter}))), tolerance) << name;
      // A GGUF adapter is the same from either layout of the model, and fits both.
      const TemporaryFolder folder;
      const std::string files[] = {folder.path() / "a.gguf", folder.path() / "b.gguf"};
      convert_model(family.load().name, files[0], {.adapter = adapter, .adapter_only = true});
      convert_model(family.gguf, files[1], {.adapter = adapter, .adapter_only = true});
      EXPECT_TRUE(read_file(files[0]) == read_file(files[1])) << name;
      EXPECT_LT(error(family.load(Json::Object{}, on_cpu({files[0]}))), tolerance) << name;
      EXPECT_LT(error(family.load_file(family.gguf, on_cpu({files[0]}))), tolerance) << name;
    }
    ++checked;
  }
  EXPECT_EQ(checked, 12);
}

TEST(Adapters, FollowTheirLayersToAnotherDevice) {
  FamilyCase family("llama");
  LoadOptions options = on_cpu({fixture("adapters/llama")});
  const std::vector<float> whole = first_logits(family, family.load(Json::Object{}, options));
  options.overflow = cpu::make_backend({.threads = 2});
  options.least_overflow = 1 << 30;
  EXPECT_EQ(first_logits(family, family.load(Json::Object{}, options)), whole);
}

/// A copy of PEFT's adapter for the Llama, to spoil.
class SpoiledAdapter : public ::testing::Test {
 protected:
  void load(const Json::Object& edits, const std::function<void(std::vector<OutgoingTensor>&)>& change = {}) {
    Json settings = Json::read(fixture("adapters/llama/adapter_config.json"));
    for (const auto& [key, value] : edits) settings.set(key, value);
    folder.write("adapter_config.json", settings.dump());
    std::vector<OutgoingTensor> tensors;
    const SafetensorsFile file(fixture("adapters/llama/adapter_model.safetensors"));
    for (const TensorEntry& entry : file.tensors()) tensors.push_back(OutgoingTensor::of(entry.name, entry.tensor()));
    if (change) change(tensors);
    write_safetensors(folder.path() / "adapter_model.safetensors", tensors);
    load_model(fixture("families/llama"), on_cpu({folder.path()}));
  }

  void add(const std::string& module, const std::vector<std::string>& endings) {
    load({}, [&](std::vector<OutgoingTensor>& tensors) {
      for (const std::string& ending : endings) {
        tensors.push_back(OutgoingTensor::of("base_model.model." + module + ending, ones));
      }
    });
  }

  const TemporaryFolder folder;
  const Tensor ones = Tensor::from<float>({1, 1, 1, 1}, {2, 2}, *on_cpu().backend);
};

TEST_F(SpoiledAdapter, IsRefusedByTheNameOfASettingThatIsNotImplemented) {
  load({{"a_later_option", false}, {"init_lora_weights", "gaussian"}, {"modules_to_save", Json::Array{}}});
  for (const auto& edit : Json::Object{{"use_dora", true},
                                       {"bias", "all"},
                                       {"lora_bias", true},
                                       {"modules_to_save", Json::Array{"lm_head"}},
                                       {"peft_type", "IA3"},
                                       {"init_lora_weights", "pissa"},
                                       {"alora_invocation_tokens", Json::Array{1}},
                                       {"a_later_option", 1},
                                       {"lora_alpha", "much"},
                                       {"rank_pattern", Json::Object{{"(", 1}}}}) {
    EXPECT_ERROR(load({edit}), "adapter_config.json", edit.first);
  }
}

TEST_F(SpoiledAdapter, IsRefusedWhereItsTensorsDoNotFit) {
  const std::vector<std::string> pair = {".lora_A.weight", ".lora_B.weight"};
  EXPECT_ERROR(load({{"r", 4}}), "gives it the rank 4");
  EXPECT_ERROR(load({}, [](auto& tensors) { tensors.pop_back(); }), "no lora_B", "incomplete");
  EXPECT_ERROR(load({}, [](auto& tensors) { tensors.resize(tensors.size() - 2); }), "nothing for", "another model");
  EXPECT_ERROR(add("model.layers.7.mlp.up_proj", pair), "layers.7", "another model: tiny/llama");
  EXPECT_ERROR(add("lm_head", pair), "lm_head", "no head");
  EXPECT_ERROR(add("model.embed_tokens", {".lora_embedding_A"}), "lora_embedding_A");
  ones.write<float>({1, NAN, 1, 1});
  EXPECT_ERROR(add("lm_head", pair), "not finite");
  EXPECT_ERROR(load_model(fixture("models/chat"), on_cpu({fixture("adapters/llama")})), "[64, 64]", "another model");
  EXPECT_ERROR(load_model(fixture("families/gpt2"), on_cpu({fixture("adapters/llama")})), "another model");
}

TEST(TrainableModel, HasOneParameterForATiedMatrixThatIsStoredTwice) {
  const TemporaryFolder folder;
  const SafetensorsFile file(fixture("families/granite"));
  std::vector<OutgoingTensor> tensors = {
      OutgoingTensor::of("lm_head.weight", file.find("model.embed_tokens.weight")->tensor())};
  for (const TensorEntry& entry : file.tensors()) tensors.push_back(OutgoingTensor::of(entry.name, entry.tensor()));
  write_safetensors(folder.path() / "model.safetensors", tensors);
  fs::copy(fixture("families/granite/config.json"), folder.path());
  EXPECT_EQ(TrainableModel(folder.path(), {.load = on_cpu()}).parameters().size(), file.tensors().size());
}

TEST(TrainableModel, RefusesWhatItCouldNotTrainOrSave) {
  const fs::path llama = fixture("families/llama");
  EXPECT_ERROR(TrainableModel(llama / "model.gguf", {.load = on_cpu()}), "--lora");
  EXPECT_ERROR(TrainableModel(llama / "config.json", {.load = on_cpu(), .lora_rank = 2}), "random weights");
  EXPECT_ERROR(TrainableModel(llama, {.load = on_cpu(), .lora_rank = -1}), "rank");
  EXPECT_ERROR(TrainableModel(fixture("encoders/bert/config.json"), {.load = on_cpu()}), "encoder");
  const TemporaryFolder folder;
  folder.write("chat_template.jinja", "");
  EXPECT_ERROR(TrainableModel(llama, {.load = on_cpu()}).save(folder.path()), "chat_template.jinja", "another model");
}

}  // namespace
}  // namespace treadle::testing
