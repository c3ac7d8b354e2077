// Every family trains through the definition that inference uses.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "families/family_case.h"
#include "support/errors.h"
#include "support/forward.h"
#include "support/webgpu.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/backends/cuda/cuda_backend.h"
#include "treadle/core/autograd.h"
#include "treadle/io/safetensors.h"
#include "treadle/models/trainable.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/training/bf16_compute.h"

namespace treadle::testing {
namespace {

namespace fs = std::filesystem;

using Values = std::vector<float>;

// As in tests/fixtures/gradients/make.py.
constexpr int64_t ignored_tokens = 5;
constexpr double balance_weight = 10;

struct Pack {
  Batch batch;
  Tensor targets;
};

Pack pack(const std::vector<Tokens>& samples, Backend& backend) {
  Tokens tokens, positions, targets, starts = {0};
  for (const Tokens& sample : samples) {
    for (int32_t at = 0; at < std::ssize(sample); ++at) {
      tokens.push_back(sample[at]);
      positions.push_back(at);
      targets.push_back(at >= ignored_tokens && at + 1 < std::ssize(sample) ? sample[at + 1] : ignored_target);
    }
    starts.push_back(static_cast<int32_t>(tokens.size()));
  }
  const auto upload = [&](const Tokens& list) { return Tensor::from(list, {std::ssize(list)}, backend); };
  return {{.tokens = upload(tokens), .positions = upload(positions), .sequence_starts = upload(starts)},
          upload(targets)};
}

struct Pass {
  std::vector<Tokens> samples;
  bool balances = false;
  LossOptions options;
  bool captured = false;
};

struct Outcome {
  float loss = 0;
  std::optional<float> balance;
  std::vector<Values> gradients;  // for each parameter
};

Outcome run(const TrainableModel& model, const Pass& pass) {
  Backend& backend = *model.loaded().backend;
  const Pack packed = pack(pass.samples, backend);
  std::vector<Tensor> parameters;
  for (const ModelParameter& parameter : model.parameters()) parameters.push_back(parameter.tensor);
  const auto body = [&] {
    const ModelLoss loss = model.loaded().model->loss(packed.batch, packed.targets, pass.options);
    const bool balances = pass.balances && loss.balance.defined();
    std::vector<Tensor> results =
        gradients(balances ? loss.cross_entropy + loss.balance * balance_weight : loss.cross_entropy, parameters);
    results.push_back(loss.cross_entropy.detach());
    if (loss.balance.defined()) results.push_back(loss.balance.detach());
    return results;
  };
  std::optional<Program> program;
  if (pass.captured) program.emplace(Program::capture(backend, body)).run();
  const std::vector<Tensor> results = program ? program->outputs() : body();
  Outcome outcome = {.loss = results[parameters.size()].read<float>()[0]};
  if (results.size() > parameters.size() + 1) outcome.balance = results.back().read<float>()[0];
  for (size_t i = 0; i < parameters.size(); ++i) outcome.gradients.push_back(results[i].read<float>());
  return outcome;
}

/// The relative error of all gradients together.
double distance(const std::vector<Values>& actual, const std::vector<Values>& expected) {
  std::array<Values, 2> joined;
  for (const Values& part : actual) joined[0].insert(joined[0].end(), part.begin(), part.end());
  for (const Values& part : expected) joined[1].insert(joined[1].end(), part.begin(), part.end());
  return worst_error(joined[0], joined[1], joined[0].size());
}

std::array<double, 3> length_and_projections(const Values& values) {
  std::array<double, 3> sums = {};
  for (size_t i = 0; i < values.size(); ++i) {
    const auto square = static_cast<double>((i + 1) * (i + 1));
    sums = {sums[0] + double{values[i]} * values[i], sums[1] + values[i] * std::cos(square),
            sums[2] + values[i] * std::sin(square)};
  }
  return {std::sqrt(sums[0]), sums[1], sums[2]};
}

const Json& recorded(const std::string& row) {
  static const Json cases = Json::read(fixture("gradients/expected.json"));
  return cases.at(row);
}

class FamilyTraining : public ::testing::TestWithParam<std::string> {
 protected:
  FamilyTraining() {
    const Json* lender = family.row.find("weights_of");
    fs::create_directories(base);
    fs::copy(family.folder / "config.json", base);
    fs::copy((lender != nullptr ? fixture("families/" + lender->string()) : family.folder) / "model.safetensors", base);
  }

  TrainableModel load(TrainableOptions options = {}, int threads = 1) const {
    if (!options.load.backend) options.load.backend = cpu::make_backend({.threads = threads});
    options.load.context = family.row.at("context").integer();
    return {base, options};
  }

  Tokens part(int64_t begin, int64_t end) const { return {family.tokens.begin() + begin, family.tokens.begin() + end}; }

  /// Saving values as weights gives them the checkpoint's names and layouts, but for what saving adds to each.
  std::map<std::string, Values> as_stored(const TrainableModel& model, const std::vector<Values>& gradients) const {
    for (size_t i = 0; i < gradients.size(); ++i) model.parameters()[i].tensor.write(gradients[i]);
    model.save(temporary.path() / "gradients");
    for (size_t i = 0; i < gradients.size(); ++i) model.parameters()[i].tensor.write(Values(gradients[i].size()));
    model.save(temporary.path() / "zeros");
    const SafetensorsFile saved(temporary.path() / "gradients");
    const SafetensorsFile zeros(temporary.path() / "zeros");
    std::map<std::string, Values> stored;
    for (const auto& entry : saved.tensors()) {
      Values& values = stored[entry.name] = floats_of(entry.tensor());
      std::ranges::transform(values, floats_of(zeros.find(entry.name)->tensor()), values.begin(), std::minus());
    }
    return stored;
  }

  void expect_recorded(const TrainableModel& model, const std::vector<Values>& gradients) const {
    const Json& expected = recorded(GetParam()).at("gradients");
    for (size_t i = 0; i < gradients.size(); ++i) {
      const double length = length_and_projections(gradients[i])[0];
      EXPECT_TRUE(std::isfinite(length) && length > 0) << model.parameters()[i].name << " has " << length;
    }

    const std::map<std::string, Values> stored = as_stored(model, gradients);
    double largest = 0;
    for (const auto& [name, numbers] : expected.object()) largest = std::max(largest, numbers.array()[0].number());
    ASSERT_GT(largest, 0);
    for (const auto& [name, numbers] : expected.object()) {
      ASSERT_TRUE(stored.contains(name)) << name;
      const std::array<double, 3> actual = length_and_projections(stored.at(name));
      // A gradient that is zero by symmetry, like a key's bias without RoPE, is nothing but the others' rounding.
      const double tolerance = 1e-3 * numbers.array()[0].number() + 1e-7 * largest;
      for (size_t i = 0; i < actual.size(); ++i) EXPECT_NEAR(actual[i], numbers.array()[i].number(), tolerance) << name;
    }
  }

  FamilyCase family{GetParam()};
  const TemporaryFolder temporary;
  const fs::path base = temporary.path() / "base";
};

TEST_P(FamilyTraining, GivesEveryParameterTheGradientThatPyTorchDoes) {
  const Json& expected = recorded(GetParam());
  const Json* balance = expected.find("balance");
  const TrainableModel model = load();
  const Outcome outcome = run(model, {.samples = {family.tokens, {family.tokens.rbegin(), family.tokens.rend()}},
                                      .balances = balance != nullptr});
  EXPECT_NEAR(outcome.loss / expected.at("loss").number(), 1, 1e-5);
  if (balance != nullptr) {
    EXPECT_NEAR(outcome.balance.value_or(0), balance->number(), 1e-5);
  }
  expect_recorded(model, outcome.gradients);
}

TEST_P(FamilyTraining, GivesEachPackedSampleTheLogitsOfInference) {
  const LoadedModel model = family.load();
  const std::vector<Tokens> samples = {part(70, 73), part(9, 10), family.tokens, part(20, 57)};
  Values alone;
  Values inferred;
  for (const Tokens& sample : samples) {
    const Values own = model.model->forward(pack({sample}, *model.backend).batch).read<float>();
    const Values cached = logits_of(model, sample);
    alone.insert(alone.end(), own.begin(), own.end());
    inferred.insert(inferred.end(), cached.begin(), cached.end());
  }
  const Values packed = model.model->forward(pack(samples, *model.backend).batch).read<float>();
  EXPECT_TRUE(packed == alone) << "A sample's logits depend on what it is packed with.";
  EXPECT_LT(worst_error(packed, inferred, model.model->vocabulary()), 1e-4);
}

TEST_P(FamilyTraining, GivesPackedSamplesTheSumOfTheirGradients) {
  const TrainableModel model = load();
  const Outcome packed = run(model, {.samples = {part(0, 9), part(30, 42)}});
  Outcome sum = run(model, {.samples = {part(0, 9)}});
  const Outcome second = run(model, {.samples = {part(30, 42)}});
  for (size_t i = 0; i < sum.gradients.size(); ++i)
    std::ranges::transform(sum.gradients[i], second.gradients[i], sum.gradients[i].begin(), std::plus());
  EXPECT_FLOAT_EQ(packed.loss, sum.loss + second.loss);
  EXPECT_LT(distance(packed.gradients, sum.gradients), 1e-5);
}

TEST_P(FamilyTraining, GivesTheSameGradientsRecomputedCapturedAndOnMoreThreads) {
  Pass pass = {.samples = {part(0, 8), part(40, 55)}, .balances = true};
  const Outcome plain = run(load(), pass);
  pass.captured = true;
  const TrainableModel threaded = load({}, 3);
  EXPECT_TRUE(run(threaded, pass).gradients == plain.gradients);
  pass.options.recompute = true;
  const Outcome recomputed = run(threaded, pass);
  EXPECT_EQ(recomputed.loss, plain.loss);
  EXPECT_EQ(recomputed.balance, plain.balance);
  EXPECT_LT(distance(recomputed.gradients, plain.gradients), 1e-5);  // its sums come in another order
}

TEST_P(FamilyTraining, GivesAnAdapterOnQuantizedWeightsNearlyTheSameGradients) {
  const Pass pass = {.samples = {part(0, 24)}};
  const Outcome exact = run(load({.lora_rank = 4}), pass);
  const Outcome rounded = run(load({.load = {.quantize = DType::q8_0}, .lora_rank = 4}), pass);
  // Random weights amplify rounding, and it may send a token to another expert. The op's rows hold each format exactly.
  EXPECT_LT(distance(rounded.gradients, exact.gradients), exact.balance ? 0.5 : 0.25);
}

TEST_P(FamilyTraining, GivesTheSameGradientsOnWebGpu) {
  NEEDS_WEBGPU();
  const Pass pass = {.samples = {part(0, 11), part(20, 28)}, .balances = true, .captured = true};
  const Outcome expected = run(load(), pass);
  const Outcome outcome = run(load({.load = {.backend = shared_webgpu()}}), pass);
  EXPECT_NEAR(outcome.loss / expected.loss, 1, 1e-4);
  EXPECT_LT(distance(outcome.gradients, expected.gradients), 1e-3);
}

TEST_P(FamilyTraining, GivesTheCpusGradientsOnCuda) {
  if (const auto reason = cuda::why_unusable()) GTEST_SKIP() << *reason;
  Pass pass = {.samples = {part(0, 5), part(40, 51)}, .balances = true, .captured = true};
  const Outcome expected = run(load(), pass);
  const TrainableModel model = load({.load = {.backend = cuda::make_backend({.threads = 1})}});
  for (const bool rounds : {false, true}) {
    const Bf16Compute rounding(rounds);
    pass.options.recompute = rounds;
    const Outcome outcome = run(model, pass);
    const double error = distance(outcome.gradients, expected.gradients);
    RecordProperty(rounds ? "error_in_bf16" : "error_in_f32", std::to_string(error));
    EXPECT_NEAR(outcome.loss / expected.loss, 1, rounds ? 0.01 : 1e-4);
    // Rounding may send a token to another expert.
    EXPECT_LT(error, !rounds ? 1e-3 : outcome.balance ? 0.25 : 0.1);
  }
}

INSTANTIATE_TEST_SUITE_P(, FamilyTraining, ::testing::ValuesIn(FamilyCase::names()),
                         [](const auto& row) { return row.param; });

using EncoderTraining = FamilyTraining;

TEST_P(EncoderTraining, GivesEveryParameterTheGradientThatPyTorchDoes) {
  const TrainableModel model = load();
  Backend& backend = *model.loaded().backend;
  Batch batch = pack({family.tokens, {family.tokens.rbegin(), family.tokens.rend() - 3}}, backend).batch;
  batch.logit_rows = batch.sequence_starts.slice(0, 0, 2);
  const Tensor distances = model.loaded().model->forward(batch).reshape({-1}) - 1;
  const Tensor loss = sum(distances * distances, 0);
  EXPECT_NEAR(loss.read<float>()[0] / recorded(GetParam()).at("loss").number(), 1, 1e-5);

  std::vector<Tensor> parameters;
  for (const ModelParameter& parameter : model.parameters()) parameters.push_back(parameter.tensor);
  std::vector<Values> values;
  for (const Tensor& gradient : gradients(loss, parameters)) values.push_back(gradient.read<float>());
  expect_recorded(model, values);
}

TEST_P(EncoderTraining, SavesWhatItHasLearned) {
  for (const int64_t rank : {0, 4}) {
    const TrainableModel model(family.folder, {.load = {.backend = cpu::make_backend({})}, .lora_rank = rank});
    for (const ModelParameter& parameter : model.parameters()) {
      Values values = parameter.tensor.read<float>();
      for (size_t i = 0; i < values.size(); ++i) values[i] += 0.05F * std::cos(static_cast<float>(i));
      parameter.tensor.write(values);
    }
    Batch batch = pack({family.tokens}, *model.loaded().backend).batch;
    batch.logit_rows = batch.sequence_starts.slice(0, 0, 1);
    const Values learned = model.loaded().model->forward(batch).read<float>();
    EXPECT_GT(worst_error(learned, family.expected, family.width), 0.001);

    const fs::path saved = temporary.path() / std::to_string(rank);
    model.save(saved);
    const LoadedModel again =
        rank == 0 ? family.load_file(saved) : family.load_file(family.folder, {.adapters = {saved}});
    EXPECT_LT(worst_error(prompt_logits(again, {family.tokens})[0], learned, family.width), 1e-4);
    const fs::path pooling = "1_Pooling/config.json";
    EXPECT_EQ(fs::exists(saved / pooling), rank == 0 && fs::exists(family.folder / pooling));
  }
}

INSTANTIATE_TEST_SUITE_P(, EncoderTraining, ::testing::Values("bert", "bert_ranker", "xlm", "xlm_labeller"),
                         [](const auto& row) { return row.param; });

TEST(Training, RefusesATargetOutsideTheVocabularyAndStartsThatMissTheTokens) {
  const LoadedModel model = FamilyCase("llama").load();
  const Pack packed = pack({{1, 2}, {3}}, *model.backend);
  for (const int32_t target : {-1, 64}) {
    packed.targets.write<int32_t>({1, target, 2});
    EXPECT_ERROR(model.model->loss(packed.batch, packed.targets), "linear_cross_entropy", std::to_string(target));
  }
  for (const Tokens& starts : {Tokens{0, 1, 2}, Tokens{1, 2, 3}, Tokens{0, 4, 3}}) {
    packed.batch.sequence_starts.write(starts);
    EXPECT_ERROR(model.model->forward(packed.batch), "starts must rise");
  }
}

}  // namespace
}  // namespace treadle::testing
