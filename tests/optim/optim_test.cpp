#include <map>

#include "support/errors.h"
#include "support/recorded.h"
#include "treadle/core/autograd.h"
#include "treadle/core/program.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/optim/adagrad.h"
#include "treadle/optim/adamw.h"
#include "treadle/optim/gradients.h"
#include "treadle/optim/lamb.h"
#include "treadle/optim/loss.h"
#include "treadle/optim/muon.h"
#include "treadle/optim/regularizer.h"
#include "treadle/optim/schedule.h"
#include "treadle/optim/sgd.h"

namespace treadle::optim {
namespace {

using testing::Recorded;
using Tensors = std::vector<Tensor>;
using Floats = std::vector<float>;
using Factory = std::function<Optimizer*(const std::vector<Parameter>&)>;

constexpr std::string_view fixture = "optim/expected.safetensors";
constexpr int all_steps = 12;

template <class Kind, class Options>
Factory factory(Options options) {
  return [options](const std::vector<Parameter>& parameters) { return new Kind(parameters, options); };
}

const std::map<std::string, Factory> factories = {
    {"adamw", factory<AdamW>(AdamWOptions{.weight_decay = 0.1})},
    {"adamw_without_memory", factory<AdamW>(AdamWOptions{.beta1 = 0, .beta2 = 0.5, .epsilon = 0.1})},
    {"sgd", factory<Sgd>(SgdOptions{})},
    {"momentum", factory<Sgd>(SgdOptions{.momentum = 0.9, .weight_decay = 0.1})},
    {"nesterov", factory<Sgd>(SgdOptions{.momentum = 0.8, .nesterov = true})},
    {"adagrad", factory<AdaGrad>(AdaGradOptions{.initial_sum = 0.1, .weight_decay = 0.1})},
    {"lamb", factory<Lamb>(LambOptions{.weight_decay = 0.1})},
    {"muon", factory<Muon>(MuonOptions{})},
    {"muon_original", factory<Muon>(MuonOptions{.nesterov = false, .scale = MuonScale::original})}};

/// The run of the fixture's `train`.
struct Training {
  Training(const Recorded& recorded, const Factory& make) : recorded(recorded) {
    std::vector<Parameter> parameters;
    for (const std::string name : {"tall", "filters", "bias"}) {
      parameters.push_back({name, make_parameter(recorded["start." + name]), name != "bias"});
      targets.push_back(recorded["start." + name]);
    }
    optimizer.reset(make(parameters));
  }

  Tensors step() const {
    Tensors slopes;
    for (size_t i = 0; i < targets.size(); ++i) slopes.push_back(optimizer->values()[i].detach() - targets[i]);
    optimizer->step(slopes, clipping_scale(gradient_norm(slopes), 7));
    return {};
  }

  void run_to(int end, bool captured) const {
    Program program = Program::capture(recorded.backend(), [&] { return step(); });
    for (int64_t at = optimizer->steps(); at < end; ++at) {
      for (size_t i = 0; i < targets.size(); ++i) {
        targets[i].write(recorded["targets." + optimizer->parameters()[i].name].slice(0, at, at + 1).read<float>());
      }
      optimizer->set_learning_rate(0.1 / static_cast<double>(1 + at));
      captured ? program.run() : static_cast<void>(step());
    }
  }

  const Recorded& recorded;
  Tensors targets;
  std::unique_ptr<Optimizer> optimizer;
};

TEST(Optimizers, FollowPyTorchFusedAndAsComposites) {
  for (const bool composites : {false, true}) {
    const Recorded recorded(fixture, {.threads = 1, .primitives_only = composites});
    for (const auto& [name, make] : factories) {
      const Training training(recorded, make);
      training.run_to(all_steps, false);
      for (const Parameter& each : training.optimizer->parameters()) {
        recorded.expect(name + "." + each.name, each.value, 2e-6);
      }
    }
  }
}

TEST(Optimizers, ResumeAndReplayBitForBit) {
  const Recorded recorded(fixture);
  const Recorded threaded(fixture, {.threads = 3});
  for (const auto& [name, make] : factories) {
    const Training whole(recorded, make);
    whole.run_to(5, false);
    std::map<std::string, Tensor> saved;
    for (const NamedTensor& part : whole.optimizer->state()) saved[part.name] = part.tensor;
    const Training resumed(threaded, make);
    resumed.optimizer->restore([&](const std::string& key) { return saved[key]; });
    for (int i = 0; i < 3; ++i) resumed.optimizer->values()[i].write(whole.optimizer->values()[i].read<float>());
    whole.run_to(all_steps, false);
    resumed.run_to(all_steps, true);
    EXPECT_EQ(resumed.optimizer->steps(), all_steps);
    for (int i = 0; i < 3; ++i) {
      EXPECT_EQ(resumed.optimizer->values()[i].read<float>(), whole.optimizer->values()[i].read<float>()) << name;
    }
  }
}

TEST(Optimizers, LeaveAParameterWithoutAGradientAndSurviveZeros) {
  const Recorded recorded(fixture);
  for (const auto& [name, make] : factories) {
    const Training training(recorded, make);
    training.optimizer->step(Tensors{{}, training.targets[1] * 0, training.targets[2] * 0});
    recorded.expect("start.tall", training.optimizer->values()[0], 0);
    recorded.expect("start.filters", training.optimizer->values()[1], 1e-2);  // it only decays
    recorded.expect("start.bias", training.optimizer->values()[2], 0);
  }
}

TEST(Optimizers, MuonKeepsAMovingAverageOfGradients) {
  const auto backend = cpu::make_backend({.threads = 1});
  Muon optimizer({{"a", Tensor::zeros({{2, 2}}, *backend)}}, {.momentum = 0.75});
  for (int step = 0; step < 2; ++step)
    optimizer.step(Tensors{Tensor::from(std::vector{16.F, 0.F, 0.F, -32.F}, {2, 2}, *backend)});
  EXPECT_EQ(optimizer.state().back().tensor.read<float>(), (std::vector{7.F, 0.F, 0.F, -14.F}));
}

TEST(Optimizers, MuonHandsChosenMatricesToAdamW) {
  const Recorded recorded(fixture);
  const Training training(recorded,
                          factory<Muon>(MuonOptions{.uses_adamw = [](auto&) { return true; }, .beta2 = 0.999}));
  training.run_to(all_steps, true);
  recorded.expect("adamw.tall", training.optimizer->values()[0]);
}

TEST(Optimizers, RefuseMistakesBeforeChangingAnything) {
  const Recorded recorded(fixture);
  const Tensor x = recorded["x"];
  const Tensor keys = recorded["keys"];
  EXPECT_ERROR(AdamW(std::vector<Parameter>{}), "no parameters");
  EXPECT_ERROR(AdamW({{"a", x}, {"a", keys}}), "two parameters are named a");
  EXPECT_ERROR(AdamW({{"a", x}, {"b", x}}), "tied weight once");
  EXPECT_ERROR(AdamW({{"a", recorded["classes"]}}), "contiguous f32");
  EXPECT_ERROR(AdamW({{"a", x}}, {.beta2 = 1}), "beta2 is 1");
  EXPECT_ERROR(Sgd({{"a", x}}, {.learning_rate = NAN}), "learning rate");
  AdamW optimizer({{"x", x}, {"keys", keys}});
  EXPECT_ERROR(optimizer.step(Tensors{x}), "1 gradients for 2");
  EXPECT_ERROR(optimizer.step(Tensors{x, x}), "keys is f32 [8, 4]");
  const Tensor steps = Tensor::from<int32_t>({9}, {1}, recorded.backend());
  EXPECT_ERROR(optimizer.restore([&](const std::string& name) { return name == "steps" ? steps : Tensor(); }),
               "has no learning_rate");
  EXPECT_ERROR(optimizer.restore([&](const std::string&) { return steps; }), "saved learning_rate is i32");
  EXPECT_EQ(optimizer.steps(), 0);
  recorded.expect("x", x, 0);
}

TEST(Optimizers, TakeOnlyContiguousFloatsOfOneDevice) {
  const auto home = cpu::make_backend({.threads = 1});
  const auto away = cpu::make_backend({.threads = 1});
  const Tensor x = Tensor::zeros({{2, 2}}, *home);
  const Tensor far = x.to(*away);
  for (const Tensor& value : {Tensor(), x.transpose(0, 1), home->load_weight(x, {.use = WeightUse::matrix})}) {
    EXPECT_ERROR(Sgd({{"a", value}}), "must be plain, contiguous f32");
  }
  EXPECT_ERROR(Sgd({{"a", x}, {"b", far}}), "a and b are on two devices");
  EXPECT_ERROR(Sgd({{"a", x}}, {.nesterov = true}), "nesterov needs a momentum");
  EXPECT_EQ(Sgd({{"a", x.slice(0, 0, 0)}, {"b", x}}, {.learning_rate = 0}).state().size(), 2U);
  EXPECT_EQ(Muon({{"a", x.slice(0, 0, 0)}}).state().back().name, "a.second_moment");

  Sgd optimizer({{"a", x}}, {.learning_rate = 0.25, .momentum = 0.5});
  EXPECT_EQ(optimizer.learning_rate(), 0.25);
  EXPECT_ERROR(optimizer.step(Tensors{far}), "the gradient of a is on another device");
  EXPECT_ERROR(optimizer.step(Tensors{cast(x, DType::f64)}), "its gradient is f64 [2, 2]");
  for (const Tensor& scale : {x, Tensor::zeros({{1}, DType::f64}, *home)}) {
    EXPECT_ERROR(optimizer.step(Tensors{x}, scale), "must be one f32 value");
  }
  for (const Tensor& velocity : {x.transpose(0, 1), x.reshape({4})}) {
    const auto find = [&](const std::string& name) {
      return name == "a.velocity" ? velocity : optimizer.state()[name == "steps" ? 0 : 1].tensor;
    };
    EXPECT_ERROR(optimizer.restore(find), "must be contiguous f32 [2, 2]");
  }
  EXPECT_ERROR(gradient_norm(Tensors(1)), "there are no gradients");
  EXPECT_ERROR(Accumulator(Tensors{x}).add(Tensors{}), "0 gradients for 1 parameters");
  EXPECT_ERROR(L1Penalty(1)(Tensors{}), "there are no weights");
  EXPECT_ERROR(InfoNce()(x, x.slice(0, 0, 1)), "needs a key");
  EXPECT_NEAR(InfoNce()(x, x).read<float>()[0], std::log(2), 1e-6);

  const std::vector<Parameter> found =
      learned({{"bias", make_parameter(x.reshape({4}))}, {"frozen", x}, {"matrix", make_parameter(x)}});
  ASSERT_EQ(found.size(), 2U);
  EXPECT_FALSE(found[0].decays);
  EXPECT_TRUE(found[1].decays);
}

TEST(Gradients, ClipByNormAndByValue) {
  const auto backend = cpu::make_backend({.threads = 1});
  const Tensors slopes = {Tensor::from<float>({3, 0}, {2}, *backend), {}, Tensor::from<float>({-4}, {}, *backend)};
  EXPECT_EQ(gradient_norm(slopes).read<float>(), Floats{5});
  EXPECT_NEAR(clip_by_norm(slopes, 1)[2].read<float>()[0], -0.8, 1e-6);
  EXPECT_EQ(clip_by_norm(slopes, 6)[0].read<float>(), (Floats{3, 0}));
  EXPECT_EQ(clip_by_value(slopes, 2)[0].read<float>(), (Floats{2, 0}));
  EXPECT_EQ(clip_by_value(slopes, 2)[2].read<float>(), Floats{-2});
  EXPECT_ERROR(clip_by_norm(slopes, 0), "max_norm");
}

TEST(Gradients, UnequalBatchesAccumulateToTheWhole) {
  const Recorded recorded(fixture);
  const Tensor x = make_parameter(recorded["x"]);
  const Tensor classes = recorded["classes"].reshape({6});
  Accumulator accumulator(Tensors{x});
  accumulator.add(Tensors{x});
  accumulator.clear();
  for (const auto& [begin, end] : {std::pair(0, 1), std::pair(1, 6)}) {
    const Tensor loss = CrossEntropy().total(x.reshape({6, 4}).slice(0, begin, end), classes.slice(0, begin, end));
    accumulator.add(gradients(loss, {x}));
  }
  recorded.expect("entropy.gradient", accumulator.sums()[0] / 6);
}

TEST(Schedules, FollowThoseOfTransformers) {
  const Recorded recorded(fixture);
  for (const std::string name : {"constant", "cosine", "linear", "stable-decay"}) {
    const Schedule schedule{parse_decay(name), 2, 0.2, 4, 20, 6};
    const Floats wanted = recorded["schedule." + name].read<float>();
    for (int step = 0; step <= 20; ++step) EXPECT_NEAR(schedule(step), wanted[step], 1e-6) << name << " " << step;
    EXPECT_EQ(schedule(99), schedule(20));
  }
  EXPECT_EQ((Schedule{.total_steps = 1})(0), 1e-3);
  EXPECT_EQ((Schedule{.decay = Decay::constant})(5), 1e-3);
  EXPECT_EQ((Schedule{Decay::stable_decay, 2, 0, 2, 4, 9})(3), 1) << "The fall begins no sooner than warm-up ends.";
  EXPECT_EQ((Schedule{Decay::linear, 2, 0, 4, 4})(4), 0);
  EXPECT_ERROR((Schedule{.floor = 1, .total_steps = 1})(0), "peak less floor");
  EXPECT_ERROR((Schedule{Decay::stable_decay, 2, 0, 0, 4, -1})(0), "decay_steps is -1");
  EXPECT_ERROR(Schedule{}(0), "total_steps");
  EXPECT_ERROR(parse_decay("step"), "stable-decay");
}

TEST(Losses, HavePyTorchsValuesAndGradients) {
  const Recorded recorded(fixture);
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor x = make_parameter(cast(recorded["x"], dtype));
    const Tensor other = cast(recorded["other"], dtype);
    const Tensor keys = cast(recorded["keys"], dtype);
    const auto check = [&](const std::string& name, const Tensor& value) {
      EXPECT_EQ(value.dtype(), dtype) << name;
      recorded.expect(name + ".value", value);
      recorded.expect(name + ".gradient", gradients(value, {x})[0]);
    };
    check("squared", MeanSquaredError()(x, other));
    check("absolute", MeanAbsoluteError()(x, other));
    check("huber", Huber(0.7)(x, other));
    check("entropy", CrossEntropy()(x, recorded["classes"]));
    check("smoothed", CrossEntropy({.smoothing = 0.1})(x, recorded["partial"]));
    check("ignoring_2", CrossEntropy({.ignore_index = 2}).total(x, recorded["classes"]));
    check("focal", Focal({.gamma = 1.5, .alpha = 0.25})(x, recorded["classes"]));
    check("divergence", KlDivergence()(x, cast(recorded["probabilities"], dtype)));
    check("contrast", InfoNce(0.1)(x.reshape({6, 4}), keys));
    check("elastic", ElasticPenalty(0.3, 0.02)(Tensors{x, keys}));
    check("elastic", L1Penalty(0.3)(Tensors{x, keys}) + L2Penalty(0.02)(Tensors{x, keys}));
  }
}

TEST(Losses, TakeMaskedClassesAndNeverHideMissingTargets) {
  const auto backend = cpu::make_backend({.threads = 1});
  const Tensor logits = make_parameter(Tensor::from<float>({0, -INFINITY, 0}, {1, 3}, *backend));
  const auto target = [&](int32_t index) { return Tensor::from<int32_t>({index}, {1}, *backend); };
  for (const Tensor& loss :
       {CrossEntropy()(logits, target(0)), KlDivergence()(logits, Tensor::from<float>({1, 0, 0}, {1, 3}, *backend))}) {
    EXPECT_NEAR(loss.read<float>()[0], std::log(2), 1e-6);
    EXPECT_EQ(gradients(loss, {logits})[0].read<float>(), (Floats{-0.5, 0, 0.5}));
  }
  EXPECT_TRUE(std::isnan(CrossEntropy()(logits, target(-100)).read<float>()[0]));
  EXPECT_ERROR(CrossEntropy()(logits, target(3)), "3");
  EXPECT_ERROR(CrossEntropy()(logits, logits), "CrossEntropy", "classes");
  EXPECT_ERROR(MeanSquaredError()(logits, logits.reshape({3})), "MeanSquaredError", "targets");
  EXPECT_ERROR(InfoNce()(logits.reshape({3, 1}), logits), "needs a key");
}

}  // namespace
}  // namespace treadle::optim
