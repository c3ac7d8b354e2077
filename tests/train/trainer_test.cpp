#include "treadle/train/trainer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "support/errors.h"
#include "support/files.h"
#include "treadle/core/autograd.h"
#include "treadle/train/passes.h"

namespace treadle::train {
namespace {

using testing::fixture;

const LoadOptions one_thread = {.device = {.device = "cpu", .threads = 1}};

class Training : public ::testing::Test {
 protected:
  /// The run of tests/fixtures/train/make.py.
  TrainOptions options(const std::string& output) const {
    return {.model = fixture("models/chat"),
            .data = fixture("train/chats.jsonl"),
            .output = folder.path() / output,
            .trainable = {.load = one_thread, .seed = 5},
            .held_out = 0,
            .steps = 20,
            .batch_tokens = 200,
            .pass_tokens = 100,
            .learning_rate = 2e-3,
            .warmup_steps = 3,
            .weight_decay = 0.1};
  }

  static void stop_after(const TrainOptions& options, size_t steps) {
    size_t done = 0;
    Trainer trainer(options);
    const History& history = trainer.run({.on_step = [&](const History& so_far) { done = so_far.steps.size(); },
                                          .should_stop = [&] { return done == steps; }});
    ASSERT_EQ(history.steps.size(), steps);
  }

  std::string weights(const std::string& output) const {
    return read_file(folder.path() / output / "model.safetensors");
  }

  testing::TemporaryFolder folder;
};

TEST_F(Training, TwentyStepsOfAdamWMatchPyTorch) {
  const Json curves = Json::read(fixture("train/curves.json"));
  for (const auto& [kind, curve] : curves.object()) {
    TrainOptions run = options(kind);
    run.learning_rate = curve.at("learning_rate").number();
    if (kind == "lora") run.trainable.load.adapters = {fixture("train/adapter")};
    const History history = Trainer(run).run();
    ASSERT_EQ(history.steps.size(), 20);
    for (const StepMetrics& step : history.steps) {
      const Json& expected = curve.at("steps").array()[step.step - 1];
      EXPECT_NEAR(step.loss, expected.at("loss").number(), 1e-4) << kind << " " << step.step;
      EXPECT_NEAR(step.gradient_norm / expected.at("gradient_norm").number(), 1, 1e-3) << kind << " " << step.step;
    }
  }
}

TEST_F(Training, EveryOptimizerLearnsAndResumesToTheSameBits) {
  for (const std::string name : {"adamw", "sgd", "adagrad", "lamb", "muon"}) {
    TrainOptions run = options(name);
    run.optimizer = name;
    run.steps = 8;
    run.held_out = 0.1;
    run.learning_rate = name == "sgd" ? 0.1 : 5e-3;
    const History whole = Trainer(run).run();
    EXPECT_LT(whole.held_out.back().loss, whole.held_out.front().loss) << name;

    run.output = folder.path() / (name + "-resumed");
    stop_after(run, 2);
    run.resume = true;
    stop_after(run, 7);
    run.trainable.load.device.threads = 2;
    run.recompute = Recompute::always;
    const History resumed = Trainer(run).run();
    EXPECT_TRUE(weights(name) == weights(name + "-resumed")) << name;
    EXPECT_TRUE(std::ranges::equal(whole.steps, resumed.steps, {}, &StepMetrics::loss, &StepMetrics::loss)) << name;
    EXPECT_EQ(whole.held_out.size(), resumed.held_out.size());
  }
}

TEST_F(Training, RefusesAPrecisionThatTheDeviceLacks) {
  TrainOptions run = options("out");
  run.precision = DType::bf16;
  EXPECT_ERROR(Trainer(run), "cpu", "--precision bf16");
}

TEST_F(Training, ResumingRefusesAnotherRunAndADamagedCheckpoint) {
  TrainOptions run = options("out");
  stop_after(run, 1);
  EXPECT_ERROR(Trainer(run), "--resume");
  run.resume = true;
  const auto changed = [&](const auto& change) {
    TrainOptions other = run;
    change(other);
    return other;
  };
  EXPECT_ERROR(Trainer(changed([](TrainOptions& other) { other.learning_rate = 0.5; })), "--learning-rate was 0.002",
               "0.5");
  EXPECT_ERROR(Trainer(changed([](TrainOptions& other) { other.steps = 21; })), "steps was 20");
  const std::string chats = read_file(run.data);
  const auto fewer = folder.write("fewer.jsonl", chats.substr(chats.find('\n')));
  EXPECT_ERROR(Trainer(changed([&](TrainOptions& other) { other.data = fewer; })), "data");
  Trainer(options("tuned")).run();
  EXPECT_ERROR(Trainer(changed([&](TrainOptions& other) { other.model = folder.path() / "tuned"; })), "model's digest");
  {
    const Trainer first(run);
    EXPECT_ERROR(Trainer(run), "Another run");
  }

  const std::filesystem::path file = run.output / "checkpoint/state.safetensors";
  std::string bytes = read_file(file);
  bytes[bytes.size() / 2] ^= 1;
  write_file(file, bytes);
  EXPECT_ERROR(Trainer(run), "damaged");
  write_file(file, bytes.replace(bytes.find("{\"version\":1,\"digest\""), 12, "{\"version\":2"));
  EXPECT_ERROR(Trainer(run), "version 2");
}

TEST_F(Training, ALossThatIsNotFiniteLeavesACheckpointThatWasGood) {
  TrainOptions run = options("out");
  run.optimizer = "sgd";
  run.learning_rate = 1e4;
  run.weight_decay = 1;  // each step multiplies the matrices by about -10,000
  run.save_every = 1;
  EXPECT_ERROR(Trainer(run).run(), "not finite", "is kept");
  EXPECT_FALSE(std::filesystem::exists(run.output / "model.safetensors"));
  run.resume = true;
  int steps = 0;
  EXPECT_ERROR(Trainer(run).run({.on_step = [&](const History&) { ++steps; }}), "not finite");
  EXPECT_EQ(steps, 1) << "the checkpoint's own weights give a finite loss";

  TrainOptions last = options("last");
  last.steps = 1;
  last.warmup_steps = 0;
  last.learning_rate = 1e38;
  last.weight_decay = 1e3;
  EXPECT_ERROR(Trainer(last).run(), "not finite after step 1");
  EXPECT_FALSE(std::filesystem::exists(last.output / "model.safetensors"));
}

TEST_F(Training, SamplesOfTwoAndTwoHundredTargetsWeighAlikeInOnePassOrTwo) {
  const std::string data = R"({"text": "xx"})"
                           "\n"
                           R"({"text": ")" +
                           std::string(200, 'Q') + "\"}";
  std::vector<History> histories;
  for (const int64_t pass_tokens : {202, 200}) {
    TrainOptions run = options(std::to_string(pass_tokens));
    run.data = folder.write("two.jsonl", data);
    run.batch_tokens = 202;
    run.pass_tokens = pass_tokens;
    run.steps = 3;
    histories.push_back(Trainer(run).run());
    EXPECT_EQ(histories.back().steps[0].tokens, 202);
  }
  for (int step = 0; step < 3; ++step) {
    EXPECT_NEAR(histories[0].steps[step].loss, histories[1].steps[step].loss, 1e-4);
    EXPECT_NEAR(histories[0].steps[step].gradient_norm / histories[1].steps[step].gradient_norm, 1, 1e-4);
  }
}

std::vector<float> take_gradients(const TrainableModel& model) {
  std::vector<float> values;
  for (const ModelParameter& parameter : model.parameters()) {
    std::ranges::copy(gradient_of(parameter.tensor).read<float>(), std::back_inserter(values));
    clear_gradient(parameter.tensor);
  }
  return values;
}

TEST(Passes, PackedSamplesHaveTheGradientsThatTheyHaveAlone) {
  std::vector<Sample> samples;
  for (const int length : {11, 2, 23}) {
    Sample& sample = samples.emplace_back();
    for (int i = 0; i < length; ++i) sample.tokens.push_back((7 * i + length) % 60);
    sample.learned.assign(length, true);
  }
  // Rotated and learned positions, a convolution, and two kinds of recurrent state.
  for (const char* name : {"models/llama", "models/gpt2", "families/lfm2", "families/mamba2", "families/qwen3_5"}) {
    const TrainableModel model(fixture(name), {.load = one_thread});
    Passes passes(model.loaded(), Recompute::never, 0);
    Pack together;
    double loss = 0;
    for (const Sample& sample : samples) {
      Pack alone;
      alone.add(sample);
      loss += passes.accumulate(alone);
      together.add(sample);
    }
    const std::vector<float> expected = take_gradients(model);
    EXPECT_NEAR(passes.measure(together) / loss, 1, 1e-5) << name;
    EXPECT_NEAR(passes.accumulate(together) / loss, 1, 1e-5) << name;
    const std::vector<float> packed = take_gradients(model);
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < packed.size(); ++i) {
      error += std::pow(packed[i] - expected[i], 2);
      size += std::pow(expected[i], 2);
    }
    EXPECT_LT(std::sqrt(error / size), 1e-4) << name;
  }
}

TEST(Passes, PaddingGivesFewSizesAndLeavesAFullPackAlone) {
  std::set<std::array<size_t, 3>> sizes;
  Pack pack;
  for (int samples = 1; samples <= 64; ++samples) {
    pack.add({std::vector<int32_t>(65, 1), std::vector<bool>(65, true)});
    const Pack own = padded(pack);
    sizes.insert({own.tokens.size(), own.sequence_starts.size(), own.targets.size()});
    EXPECT_LT(own.tokens.size(), pack.tokens.size() + std::max<size_t>(pack.tokens.size() / 8, 128));
    EXPECT_EQ(own.sequence_starts.back(), std::ssize(own.tokens));
    EXPECT_EQ(std::ranges::count(own.targets, 1), std::ssize(pack.targets));
  }
  EXPECT_LE(sizes.size(), 32);
  EXPECT_TRUE(sizes.contains({4096, 65, 4096}));
}

TEST(Passes, TheBalanceLossMovesTheRouterAndIsNotReported) {
  const TrainableModel model(fixture("families/mixtral"), {.load = one_thread});
  Pack pack;
  pack.add({{5, 9, 2, 7, 30, 11}, std::vector<bool>(6, true)});
  const double loss = Passes(model.loaded(), Recompute::never, 0).accumulate(pack);
  const std::vector<float> without = take_gradients(model);
  EXPECT_EQ(Passes(model.loaded(), Recompute::never, 1).accumulate(pack), loss);
  EXPECT_FALSE(take_gradients(model) == without);
}

}  // namespace
}  // namespace treadle::train
