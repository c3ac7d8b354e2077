// Whole runs of the trainer against the CPU's. The family suite checks every architecture's gradients on the device
// too.
#include <array>
#include <cmath>
#include <map>

#include "backends/cuda/on_device.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/forward.h"
#include "treadle/core/autograd.h"
#include "treadle/core/program.h"
#include "treadle/ops/training/bf16_compute.h"
#include "treadle/train/passes.h"
#include "treadle/train/trainer.h"

namespace treadle::testing {
namespace {

using train::History;
using train::Trainer;
using train::TrainOptions;

class CudaTraining : public OnDevice {
 protected:
  TrainOptions on_cpu(const std::filesystem::path& model) {
    return {.model = model,
            .data = fixture("train/chats.jsonl"),
            .output = folder.path() / std::to_string(++runs),
            .trainable = {.load = {.device = {.device = "cpu", .threads = 1}}, .seed = 5},
            .held_out = 0,
            .steps = 4,
            .batch_tokens = 100,
            .pass_tokens = 100,
            .learning_rate = 2e-3};
  }

  TrainOptions on_device(TrainOptions options, std::optional<DType> precision = {}) {
    options.output = folder.path() / std::to_string(++runs);
    options.trainable.load.device.device = "cuda";
    options.precision = precision;
    return options;
  }

  static void expect_near(const History& actual, const History& expected, double tolerance) {
    ASSERT_EQ(actual.steps.size(), expected.steps.size());
    for (size_t i = 0; i < actual.steps.size(); ++i) {
      EXPECT_NEAR(actual.steps[i].loss, expected.steps[i].loss, tolerance) << "step " << i + 1;
      EXPECT_NEAR(actual.steps[i].gradient_norm / expected.steps[i].gradient_norm, 1, 10 * tolerance)
          << "step " << i + 1;
    }
  }

  TemporaryFolder folder;
  int runs = 0;
};

TEST_F(CudaTraining, PretrainsAsTheCpuDoes) {
  const TrainOptions options = on_cpu(fixture("models/chat/config.json"));
  const History expected = Trainer(options).run();
  ASSERT_LT(expected.steps.back().loss, expected.steps.front().loss - 0.1);
  expect_near(Trainer(on_device(options, DType::f32)).run(), expected, 1e-4);
  expect_near(Trainer(on_device(options)).run(), expected, 2e-3);
}

/// Of each op, the steps of a pass and how many of them give bf16.
std::map<std::string_view, std::pair<int, int>> count_steps(const TrainableModel& model, bool recompute) {
  Backend& device = *model.loaded().backend;
  const auto zeros = [&](int64_t count) { return Tensor::zeros({{count}, DType::i32}, device); };
  const Batch batch = {.tokens = zeros(40), .positions = zeros(40), .sequence_starts = zeros(2)};
  const Tensor targets = zeros(40);
  const Bf16Compute rounding;
  const Program program = Program::capture(device, [&] {
    backward(model.loaded().model->loss(batch, targets, {.recompute = recompute}).cross_entropy);
    return std::vector<Tensor>();
  });
  std::map<std::string_view, std::pair<int, int>> counts;
  for (const Step& step : program.steps()) {
    auto& [all, narrow] = counts[step.node.op->name];
    ++all;
    narrow += std::ranges::count(step.node.outputs, DType::bf16, &Tensor::dtype) > 0 ? 1 : 0;
  }
  return counts;
}

// The model has two blocks. Each has seven linear layers, which have four inputs.
TEST_F(CudaTraining, APassInBf16RoundsOnlyWeightsInStepsOfTheirOwn) {
  auto counts = count_steps({fixture("models/chat"), {.load = {.backend = device}}}, false);
  EXPECT_EQ(counts["joined_product"], std::pair(2 * (7 + 4 + 7), 2 * (5 + 4)));
  EXPECT_EQ(counts["round_rows"].first, 2 * 7);
  EXPECT_EQ(counts["norm"], std::pair(5, 4));
  EXPECT_EQ(counts["norm_gradient"], std::pair(5, 4));
  for (const char* op : {"matmul", "linear", "exp", "copy"}) EXPECT_EQ(counts[op].first, 0) << op;
  for (const char* op : {"packed_attention", "packed_attention_gradient", "activation", "activation_gradient"})
    EXPECT_EQ(counts[op], std::pair(2, 2)) << op;
}

TEST_F(CudaTraining, AnAdapterJoinsTheProductsOfItsLayer) {
  const TrainableModel model(fixture("models/chat"),
                             {.load = {.backend = device, .quantize = DType::q8_0}, .lora_rank = 8});
  // Beside those of the layers and their inputs' gradients, each adapter has four thin ones. The first block's input
  // has no gradient, and recomputation needs no block's last product.
  const int plain = 2 * (7 + 4 + 7 * 4) - 1;
  EXPECT_EQ(count_steps(model, false)["joined_product"].first, plain);
  auto counts = count_steps(model, true);
  EXPECT_EQ(counts["joined_product"].first, plain + 2 * (6 + 7));
  EXPECT_EQ(counts["add"].first + counts["linear"].first, 0);
  EXPECT_EQ(counts["round_rows"].first, 2 * 7 * 3);  // the frozen matrix and the two factors
}

// Padding must change nothing, and so must stay out of the routers' balance loss. The second pack needs a larger
// arena, and the last two share a program.
TEST_F(CudaTraining, PaddedPassesGiveTheCpusLossesAndGradients) {
  std::vector<train::Pack> packs;
  for (const std::vector<int>& lengths : {std::vector{11, 2, 9, 4}, {60, 50, 30}, {8, 8, 3, 5}, {8, 8, 3, 6}}) {
    train::Pack& pack = packs.emplace_back();
    for (const int length : lengths) {
      train::Sample sample = {.learned = std::vector<bool>(length, true)};
      for (int i = 0; i < length; ++i) sample.tokens.push_back((7 * i + length) % 60);
      pack.add(sample);
    }
  }
  const auto results_on = [&](const char* name, const LoadOptions& load) {
    const TrainableModel model(fixture(name), {.load = load});
    train::Passes passes(model.loaded(), train::Recompute::never, 1);
    std::array<std::vector<float>, 2> results;
    for (const train::Pack& pack : packs) {
      const train::Pack* next = &pack == &packs.back() ? nullptr : &pack + 1;
      results[0].push_back(static_cast<float>(passes.accumulate(pack, next)));
    }
    for (const ModelParameter& parameter : model.parameters())
      std::ranges::copy(gradient_of(parameter.tensor).read<float>(), std::back_inserter(results[1]));
    return results;
  };
  for (const char* name : {"models/gpt2", "families/lfm2", "families/mamba2", "families/qwen3_5", "families/mixtral"}) {
    const auto expected = results_on(name, {.device = {.device = "cpu", .threads = 1}});
    const auto actual = results_on(name, {.backend = device});
    for (const int i : {0, 1}) EXPECT_LT(worst_error(actual[i], expected[i], expected[i].size()), 1e-3) << name;
  }
}

TEST_F(CudaTraining, RefusesATargetOutsideTheVocabularyAndStartsThatMissTheTokens) {
  const TrainableModel model(fixture("models/chat"), {.load = {.backend = device}});
  const Bf16Compute rounding;
  const auto loss_of = [&](const std::vector<int32_t>& starts, int32_t target) {
    const auto upload = [&](const std::vector<int32_t>& list) {
      return Tensor::from(list, {std::ssize(list)}, *device);
    };
    const Batch batch = {
        .tokens = upload({1, 2, 3}), .positions = upload({0, 1, 0}), .sequence_starts = upload(starts)};
    return model.loaded().model->loss(batch, upload({1, target, 2})).cross_entropy.read<float>();
  };
  for (const int32_t target : {-1, 320}) EXPECT_ERROR(loss_of({0, 2, 3}, target), "target " + std::to_string(target));
  for (const std::vector<int32_t>& starts : {std::vector{0, 1, 2}, {1, 2, 3}, {0, 400, 3}, {0, -400, 3}})
    EXPECT_ERROR(loss_of(starts, 1), "starts must rise");
}

TEST_F(CudaTraining, GivesEachFactorOfAnAdapterTheCpusGradientInBf16) {
  train::Sample sample = {.learned = std::vector<bool>(50, true)};
  for (int i = 0; i < 50; ++i) sample.tokens.push_back(i * i % 300);
  train::Pack pack;
  pack.add(sample);
  const auto gradients_on = [&](const LoadOptions& load, train::Recompute recompute, DType precision) {
    const TrainableModel model(fixture("models/chat"), {.load = load, .lora_rank = 16});
    for (const ModelParameter& parameter : model.parameters()) {  // a new adapter's second factors are zeros
      std::vector<float> values(parameter.tensor.count());
      for (size_t i = 0; i < values.size(); ++i) values[i] = 0.1F * std::sin(static_cast<float>(i * i));
      parameter.tensor.write(values);
    }
    train::Passes(model.loaded(), recompute, 0, {}, precision).accumulate(pack);
    std::vector<std::vector<float>> gradients;
    for (const ModelParameter& parameter : model.parameters())
      gradients.push_back(gradient_of(parameter.tensor).read<float>());
    return gradients;
  };
  const auto expected = gradients_on({.device = {.device = "cpu"}}, train::Recompute::never, DType::f32);
  const auto actual = gradients_on({.backend = device}, train::Recompute::never, DType::bf16);
  double worst = 0;
  for (size_t i = 0; i < expected.size(); ++i)
    worst = std::max<double>(worst, worst_error(actual[i], expected[i], expected[i].size()));
  RecordProperty("error", std::to_string(worst));
  EXPECT_LT(worst, 0.05);
  EXPECT_TRUE(gradients_on({.backend = device}, train::Recompute::always, DType::bf16) == actual);
}

TEST_F(CudaTraining, TunesALoraOnQuantizedWeightsAsTheCpuDoes) {
  TrainOptions options = on_cpu(fixture("models/chat"));
  options.trainable.lora_rank = 4;
  options.trainable.load.quantize = DType::q8_0;
  options.learning_rate = 2e-2;
  const History expected = Trainer(options).run();
  ASSERT_LT(expected.steps.back().loss, expected.steps.front().loss - 0.5);
  // The CPU rounds a quantized layer's input to 8 bits, which Hopper does in neither precision, and AdamW's first steps
  // amplify any difference.
  for (const DType precision : {DType::f32, DType::bf16}) {
    const TrainOptions run = on_device(options, precision);
    expect_near(Trainer(run).run(), expected, precision == DType::f32 ? 0.03 : 0.06);
    EXPECT_TRUE(std::filesystem::exists(run.output / "adapter_model.safetensors"));

    TrainOptions older = on_device(options, precision);
    older.trainable.load.backend = cuda::make_backend({.threads = 1, .instruction_set = "sm80"});
    expect_near(Trainer(older).run(), expected, precision == DType::f32 ? 0.005 : 0.03);
  }
}

TEST_F(CudaTraining, EveryOptimizerFollowsTheCpu) {
  for (const std::string name : {"sgd", "adagrad", "lamb", "muon"}) {
    SCOPED_TRACE(name);
    TrainOptions options = on_cpu(fixture("models/chat"));
    options.optimizer = name;
    options.steps = 2;
    expect_near(Trainer(on_device(options, DType::f32)).run(), Trainer(options).run(), 1e-3);
  }
}

TEST_F(CudaTraining, ResumesToTheSameBitsAndOnTheCpu) {
  const TrainOptions whole = on_device(on_cpu(fixture("models/chat")));
  const History expected = Trainer(whole).run();
  TrainOptions stopped = on_device(whole);
  size_t done = 0;
  Trainer(stopped).run({.on_step = [&](const History& so_far) { done = so_far.steps.size(); },
                        .should_stop = [&] { return done == 2; }});
  TrainOptions moved = on_cpu(whole.model);
  std::filesystem::copy(stopped.output, moved.output, std::filesystem::copy_options::recursive);

  stopped.resume = moved.resume = true;
  Trainer(stopped).run();
  EXPECT_TRUE(read_file(stopped.output / "model.safetensors") == read_file(whole.output / "model.safetensors"));
  expect_near(Trainer(moved).run(), expected, 0.01);
}

}  // namespace
}  // namespace treadle::testing
