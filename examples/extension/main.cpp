// Trains the new architecture from random weights, generates with it, and measures its three forms against each other.
#include <treadle/base/error.h>
#include <treadle/core/program.h>
#include <treadle/engine/engine.h>
#include <treadle/ops/shape/constant.h>
#include <treadle/train/trainer.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "sigmoid_llama.h"

using namespace treadle;

namespace {

struct Generated {
  Result result;
  std::vector<float> logits;  // [generated tokens, vocabulary]; the first request has each step's first row
  int64_t kernel_runs = 0;
};

/// Continues the start of text.txt beside a shorter request, so that two sequences share the cache and most steps.
Generated generate(const LoadedModel& model) {
  Generated generated;
  const auto watch = [&](const StepReport& report) {
    // A composite leaves only the steps of its parts, so a step of this name is the kernel.
    for (const Step& step : report.forward.program->steps()) {
      generated.kernel_runs += step.node.op->name == "sigmoid_attention";
    }
    const std::vector<float> rows = report.forward.program->outputs()[0].read<float>();
    generated.logits.insert(generated.logits.end(), rows.begin(), rows.begin() + model.model->vocabulary());
  };
  Engine engine(model, {.draft = {.enabled = false}, .observer = {.on_step = watch}});
  Stream stream = engine.generate("A treadle is ", {.max_tokens = 80, .temperature = 0, .ignore_eos = true});
  const Stream other = engine.generate("A weaver", {.max_tokens = 40, .temperature = 0, .ignore_eos = true});
  generated.result = stream.wait();
  return generated;
}

/// The same logits from one forward pass over the whole text, with no cache.
std::vector<float> uncached_logits(const LoadedModel& model, const Result& result) {
  std::vector<int32_t> tokens = result.prompt_tokens;
  tokens.insert(tokens.end(), result.tokens.begin(), result.tokens.end() - 1);
  const auto count = static_cast<int32_t>(tokens.size());
  Backend& backend = *model.backend;
  const Tensor positions = arange(count, backend);
  const Batch batch = {.tokens = Tensor::from(tokens, {count}, backend),
                       .positions = positions,
                       .sequence_starts = Tensor::from<int32_t>({0, count}, {2}, backend),
                       .logit_rows = positions.slice(0, std::ssize(result.prompt_tokens) - 1, count)};
  return model.model->forward(batch).read<float>();
}

/// The L2 norm of the difference, over that of `expected`.
double relative_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  double error = 0, size = 0;
  for (size_t i = 0; i < std::max(actual.size(), expected.size()); ++i) {
    error += std::pow(actual.at(i) - expected.at(i), 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error / size);
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 4) throw Error(ErrorKind::invalid_argument, "usage: sigmoid_llama CONFIG.json TEXT_FILE MODEL_FOLDER");
  const std::string folder = arguments[3];

  sigmoid_llama::register_architecture();
  train::Trainer trainer({.model = arguments[1],
                          .data = arguments[2],
                          .output = folder,
                          .held_out = 0,
                          .steps = 100,
                          .batch_tokens = 256,
                          .learning_rate = 5e-3});
  const train::History& history = trainer.run();

  const LoadedModel model = load_model(folder, {.device = {.device = "cpu"}});
  const Generated composite = generate(model);
  sigmoid_llama::register_cpu_kernel();
  const Generated fused = generate(model);

  const Json report =
      Json::Object{{"first_loss", history.steps.front().loss},
                   {"last_loss", history.steps.back().loss},
                   {"text", fused.result.text},
                   {"kernel_runs_before_registering", composite.kernel_runs},
                   {"kernel_runs", fused.kernel_runs},
                   {"error_against_composite", relative_error(fused.logits, composite.logits)},
                   {"error_against_uncached", relative_error(fused.logits, uncached_logits(model, fused.result))}};
  std::cout << report.dump(true) << "\n";
} catch (const Error& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
