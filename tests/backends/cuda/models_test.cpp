// Whole models against the CPU. The family suite holds every architecture to transformers on the device too.
#include <filesystem>

#include "backends/cuda/on_device.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/forward.h"
#include "support/wide_model.h"
#include "treadle/base/system.h"
#include "treadle/engine/engine.h"
#include "treadle/models/load.h"

namespace treadle::testing {
namespace {

// The relative L2 error of the worst position. With quantized weights both devices round activations to 8 bits, each in
// its own way.
constexpr double float_tolerance = 0.001;
constexpr double quantized_tolerance = 0.04;
constexpr double half_cache_tolerance = 0.003;  // NF4 and FP8 do not round activations, but have a cache in f16
constexpr double half_input_tolerance = 0.003;  // Hopper rounds the input of every product of a prompt to f16

std::vector<int32_t> some_tokens(const LoadedModel& model) {
  std::vector<int32_t> tokens(60);
  for (size_t i = 0; i < tokens.size(); ++i)
    tokens[i] = static_cast<int32_t>((i * i * 7 + 3) % model.model->vocabulary());
  return tokens;
}

/// A prompt, a few tokens, and then single ones, since each takes other kernels.
std::vector<float> logits_in_steps(const LoadedModel& model) {
  const std::vector<int32_t> tokens = some_tokens(model);
  Sequence sequence(*model.model, *model.backend, std::ssize(tokens), model.kv_type);
  std::vector<float> logits;
  size_t done = 0;
  for (const size_t count : {51, 5, 1, 1, 1, 1}) {
    for (const float logit : sequence.forward(std::span(tokens).subspan(done, count))) logits.push_back(logit);
    done += count;
  }
  return logits;
}

class CudaModel : public OnDevice {
 protected:
  void expect_agreement(const std::filesystem::path& path) {
    expect_agreement(path, std::nullopt, float_tolerance);
    for (const DType dtype : {DType::q8_0, DType::q4_0, DType::iq4_nl})
      expect_agreement(path, dtype, quantized_tolerance);
  }

  void expect_agreement(const std::filesystem::path& path, std::optional<quant::Mix> format, double tolerance) {
    const std::string label = path.filename().string() + "_" + (format ? quant::mix_name(*format) : "stored");
    const LoadedModel on_cpu = load_model(path, {.device = {.device = "cpu"}, .context = 64, .quantize = format});
    const std::vector<float> expected = logits_in_steps(on_cpu);
    for (const auto& backend : {device, cuda::make_backend({.threads = 2, .instruction_set = "sm80"})}) {
      const LoadedModel model =
          load_model(path, {.backend = backend, .context = 64, .quantize = format, .kv_type = on_cpu.kv_type});
      const std::vector<float> logits = logits_in_steps(model);
      const double error = worst_error(logits, expected, model.model->vocabulary());
      RecordProperty(label + (backend == device ? "" : "_sm80"), std::to_string(error));
      EXPECT_LT(error, backend == device ? std::max(tolerance, half_input_tolerance) : tolerance)
          << label << " on " << backend->description();
      EXPECT_TRUE(logits_in_steps(model) == logits) << label << " differs when the same steps run again";
    }
  }

  const std::filesystem::path llama = fixture("models/llama");
};

TEST_F(CudaModel, AgreesWithTheCpuOnTinyModels) {
  for (const char* name : {"llama", "qwen3", "gpt2"}) expect_agreement(fixture("models") / name);
}

TEST_F(CudaModel, AgreesWithTheCpuInMixesOfFewBits) {
  const TemporaryFolder folder;
  WideModel().write(folder);
  // The first has only common formats, and shows what rounding alone costs here.
  for (const char* mix : {"q4_k_m", "q2_k", "q3_k_m", "iq4_xs"})
    expect_agreement(folder.path(), quant::find_mix(mix), quantized_tolerance);
}

TEST_F(CudaModel, AgreesWithTheCpuOnQuantizedCheckpoints) {
  for (const char* name : {"awq", "awq_experts", "gptq4_v2_order", "gptq4_order_experts", "gptq8"}) {
    expect_agreement(fixture("packed") / name, std::nullopt, quantized_tolerance);
  }
  for (const char* name : {"nf4", "fp8_blocks", "fp8_stacks"}) {
    expect_agreement(fixture("packed") / name, std::nullopt, half_cache_tolerance);
  }
}

TEST_F(CudaModel, AgreesWithTheCpuOnARealModelsFirstLayers) {
  const std::optional<std::string> path = environment("TREADLE_CUT_MODEL");
  if (!path) GTEST_SKIP() << "TREADLE_CUT_MODEL names no folder from scripts/gpu/cut_model.py.";
  expect_agreement(*path);
}

TEST_F(CudaModel, SamplesTheSameTokensFromTheSameSeed) {
  const auto generate = [&](uint64_t seed) {
    Engine engine(load_model(llama, {.backend = device}));
    const GenerateOptions options = {
        .max_tokens = 24, .temperature = 2, .top_p = 0.9, .seed = seed, .ignore_eos = true};
    return engine.generate(std::vector<TokenId>{1, 2, 3}, options).wait().tokens;
  };
  EXPECT_EQ(generate(1).size(), 24U);
  EXPECT_EQ(generate(1), generate(1));
  EXPECT_NE(generate(1), generate(2));
}

TEST_F(CudaModel, IsRefusedWhereItDoesNotFitUnlessTheChoiceIsFree) {
  EXPECT_ERROR(load_model(llama, {.device = {.device = "cuda", .gpu_memory = 1 << 20}}), "on cuda", "1.0 MiB free",
               "for weights", "--device auto");
  std::string notes;
  const LoadedModel model = load_model(llama, {.device = {.gpu_memory = 1 << 20},
                                               .reporter = {.on_note = [&](std::string_view note) { notes += note; }}});
  EXPECT_EQ(model.backend->name(), "cpu");
  EXPECT_NE(notes.find("1.0 MiB free on cuda:0"), std::string::npos) << notes;
}

TEST_F(CudaModel, SharesAModelWithTheCpu) {
  const auto cpu = open_device({.device = "cpu"}).backend;
  const std::vector<float> expected = logits_in_steps(load_model(llama, {.backend = cpu}));
  for (const uint64_t bytes : {20'000, 1 << 30}) {
    const LoadedModel model =
        load_model(llama, {.backend = device, .kv_type = DType::f32, .overflow = cpu, .least_overflow = bytes});
    EXPECT_LT(worst_error(logits_in_steps(model), expected, model.model->vocabulary()), half_input_tolerance) << bytes;
  }
}

}  // namespace
}  // namespace treadle::testing
