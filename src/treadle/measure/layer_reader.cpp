#include "treadle/measure/layer_reader.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/core/program.h"

namespace treadle {
namespace {

Engine make_engine(LoadedModel model, int64_t tokens, EngineOptions options,
                   const std::function<void(const StepReport&)>& on_step) {
  if (tokens > model.context) {
    fail(ErrorKind::limit, "The prompt has {} tokens, but the context of {} holds {}. Shorten it or raise --context.",
         with_commas(tokens), model.name, with_commas(model.context));
  }
  model.context = tokens + 1;  // the sampled token is never computed, so it may lie past the context
  options.max_sequences = 1;
  options.observer = {.on_step = std::ref(on_step), .keep_layer_outputs = true};
  return Engine(std::move(model), std::move(options));
}

}  // namespace

std::string to_string(const ScopeName& scope) {
  return scope.layer < 0 ? scope.step : formatted("{} {}", scope.step, scope.layer);
}

LayerReader::LayerReader(const LoadedModel& model, std::vector<TokenId> prompt, EngineOptions options)
    : prompt_(std::move(prompt)),
      engine_(make_engine(model, std::ssize(prompt_), std::move(options), on_step_)),
      stream_(submit()) {}

Stream LayerReader::submit() {
  return engine_.generate(prompt_, {.max_tokens = 1, .temperature = 0, .repetition_penalty = 1, .reuse_cache = false});
}

bool LayerReader::step(std::function<void(const StepReport&)> on_step) {
  on_step_ = std::move(on_step);
  if (!engine_.step()) return false;
  try {
    stream_.poll();  // throws the request's failure
  } catch (const Error& error) {
    // Logits that are not finite fail the request only after every layer has been reported.
    if (error.kind() != ErrorKind::numeric) throw;
  }
  return true;
}

std::optional<std::vector<LayerOutput>> LayerReader::next_step() {
  std::vector<LayerOutput> outputs;
  const auto read = [&](const StepReport& report) {
    computed_ += report.tokens;
    for (const auto& [scope, tensor] : report.forward.program->observations()) {
      outputs.push_back({.scope = scope,
                         .first_position = computed_ - tensor.size(0),
                         .width = tensor.size(-1),
                         .values = tensor.read<float>()});
    }
    if (outputs.empty()) fail(ErrorKind::unsupported, "{} offers no layer's output to observe.", model().name);
  };
  if (!step(read)) return std::nullopt;
  return outputs;
}

std::vector<double> LayerReader::time_layers() {
  std::vector<double> durations;
  const auto add = [&](const StepReport& report) {
    const std::vector<Observation>& layers = report.forward.program->observations();
    const std::vector<Step>& steps = report.forward.program->steps();
    durations.resize(layers.size());
    for (size_t i = 0; i < steps.size(); ++i) {
      const auto layer = std::ranges::find(layers, steps[i].scope, &Observation::scope);
      if (layer != layers.end()) durations[layer - layers.begin()] += report.forward.step_ms[i];
    }
  };
  stream_ = submit();
  while (step(add)) {
  }
  return durations;
}

}  // namespace treadle
