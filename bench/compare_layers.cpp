// Compares each layer of a model on a device with the same layer on the CPU, from the same input, and prints the errors
// as JSON. gpu_check.py runs it. Random weights amplify rounding from layer to layer, which would hide a fault.
//
//   compare_layers MODEL DEVICE GPU_BYTES [MODEL_FOR_THE_CPU]
#include <algorithm>
#include <iostream>
#include <random>

#include "treadle/base/format.h"
#include "treadle/base/json.h"
#include "treadle/core/recording.h"
#include "treadle/measure/layer_reader.h"
#include "treadle/measure/statistics.h"
#include "treadle/models/load.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

constexpr int64_t prompt_tokens = 64;

/// A model whose layers each show their own output, but pass on a given one.
class Guided final : public Model {
 public:
  Guided(std::shared_ptr<const Model> inner, const std::vector<Tensor>& given)
      : inner_(std::move(inner)), given_(given) {}

  Tensor forward(const Batch& batch) const override {
    Tensor logits = inner_->forward(batch);
    std::vector<Step>& steps = Recording::current()->steps;
    for (size_t layer = 0; layer < given_.size(); ++layer) {
      auto& [scope, output] = Recording::current()->observations.at(layer);
      const auto next = std::ranges::find(steps.rbegin(), steps.rend(), scope, &Step::scope).base() - steps.begin();
      const auto end = std::ssize(steps);
      const Tensor passed = std::exchange(output, copy(output));
      put(passed, arange(passed.size(0), passed.backend()), given_[layer]);
      std::rotate(steps.begin() + next, steps.begin() + end, steps.end());
    }
    return logits;
  }

  std::vector<CacheSpec> cache_specs() const override { return inner_->cache_specs(); }
  std::vector<StateSpec> state_specs() const override { return inner_->state_specs(); }
  int64_t vocabulary() const override { return inner_->vocabulary(); }

 private:
  std::shared_ptr<const Model> inner_;
  const std::vector<Tensor>& given_;  // for the embedding and each layer
};

/// What a layer added to one token.
std::vector<float> change(const LayerOutput& input, const LayerOutput& output, int64_t row) {
  std::vector<float> values(output.width);
  std::ranges::transform(output.row(row), input.row(row), values.begin(), std::minus());
  return values;
}

/// Through an engine that no tool watches, so that kernels overlap as they do for users.
std::vector<float> last_logits(const LoadedModel& model, const std::vector<TokenId>& prompt, int64_t step_tokens) {
  std::vector<float> logits;
  const auto keep = [&](const LogitRows& rows) {
    logits.assign(rows.row(rows.rows - 1).begin(), rows.row(rows.rows - 1).end());
  };
  Engine engine(model, {.step_tokens = step_tokens, .max_sequences = 1});
  for ([[maybe_unused]] const Piece& piece : engine.generate(prompt, {.max_tokens = 0, .on_prompt_logits = keep})) {
  }
  return logits;
}

Json compare(const LoadedModel& model, const LoadedModel& cpu, const std::vector<TokenId>& prompt,
             int64_t step_tokens) {
  std::vector<Tensor> given;
  LoadedModel guided = cpu;
  guided.model = std::make_shared<Guided>(cpu.model, given);
  LayerReader reader(model, prompt, {.step_tokens = step_tokens});
  LayerReader reference(guided, prompt, {.step_tokens = step_tokens});
  std::vector<Json::Array> errors;  // [layer][token]
  std::vector<float> logits;
  double head_error = 0;
  while (const auto outputs = reader.next_step()) {
    const auto passed = static_cast<size_t>(
        std::ranges::count_if(*outputs, [](const LayerOutput& output) { return output.scope.step != "lm_head"; }));
    while (given.size() < passed) given.push_back(Tensor::zeros({{step_tokens, outputs->front().width}}, *cpu.backend));
    for (size_t layer = 0; layer < passed; ++layer)
      given[layer].write_bytes(std::as_bytes(std::span((*outputs)[layer].values)));
    const std::vector<LayerOutput> expected = reference.next_step().value();
    errors.resize(passed - 1);
    for (size_t layer = 1; layer < passed; ++layer) {
      const LayerOutput& input = (*outputs)[layer - 1];
      for (int64_t row = 0; row < step_tokens; ++row)
        errors[layer - 1].emplace_back(
            relative_error(change(input, (*outputs)[layer], row), change(input, expected[layer], row)));
    }
    logits = outputs->back().values;
    head_error = relative_error(logits, expected.back().values);
  }
  const std::vector<float> unwatched = last_logits(model, prompt, step_tokens);
  return Json::Object{{"layers", Json::Array(errors.begin(), errors.end())},
                      {"head", head_error},
                      {"unwatched", relative_error(unwatched, logits)},
                      {"unguided", relative_error(unwatched, last_logits(cpu, prompt, step_tokens))}};
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() != 3 && arguments.size() != 4)
    fail(ErrorKind::invalid_argument, "Usage: compare_layers MODEL DEVICE GPU_BYTES [MODEL_FOR_THE_CPU]");
  Json::Array notes;
  LoadOptions options = {.device = {.device = arguments[1], .gpu_memory = std::stoull(arguments[2])}};
  options.reporter.on_note = [&](std::string_view note) { notes.emplace_back(note); };
  const LoadedModel model = load_model(arguments[0], options);
  const LoadedModel cpu = load_model(arguments[arguments.size() == 4 ? 3 : 0], {.device = {.device = "cpu"}});
  std::mt19937 random(1);
  std::vector<TokenId> prompt(prompt_tokens);
  for (TokenId& id : prompt) id = static_cast<TokenId>(random() % model.model->vocabulary());
  const Json result = Json::Object{{"notes", notes},
                                   {"prompt", compare(model, cpu, prompt, prompt_tokens)},
                                   {"decode", compare(model, cpu, {prompt.begin(), prompt.begin() + 32}, 1)}};
  std::cout << result.dump() << '\n';
}

}  // namespace
}  // namespace treadle

int main(int count, char** values) {
  try {
    treadle::run({values + 1, values + count});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "compare_layers: " << error.what() << '\n';
    return 1;
  }
}
