#include "treadle/measure/layer_trace.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "treadle/base/format.h"
#include "treadle/measure/benchmark.h"
#include "treadle/measure/layer_reader.h"
#include "treadle/measure/vocabulary.h"

namespace treadle {
namespace {

void check_options(const LoadedModel& model, const LayerTraceOptions& options) {
  if (options.repeat < 1 || !(options.threshold >= 0)) {
    fail(ErrorKind::invalid_argument, "A trace needs at least one repeat and a threshold of 0 or more.");
  }
  if (!options.reference) return;
  std::vector<TokenId> all(model.model->vocabulary());
  std::iota(all.begin(), all.end(), 0);
  check_same_vocabulary(model, *options.reference, all);
}

/// "30 layers of width 576"
std::string describe_shape(const std::vector<LayerOutput>& outputs) {
  const auto layers = std::ranges::count_if(outputs, [](const LayerOutput& output) { return output.scope.layer >= 0; });
  return formatted("{} layer{} of width {}", layers, layers == 1 ? "" : "s", outputs.front().width);
}

bool same_shape(const LayerOutput& first, const LayerOutput& second) {
  return first.scope == second.scope && first.width == second.width && first.values.size() == second.values.size();
}

void add_values(LayerTrace& trace, size_t layer, const LayerOutput& output) {
  trace.layers[layer].name = to_string(output.scope);
  trace.layers[layer].values.add(output.values);
  if (trace.first_non_finite && trace.first_non_finite->layer <= layer) return;
  const auto found = std::ranges::find_if(output.values, [](float value) { return !std::isfinite(value); });
  if (found == output.values.end()) return;
  const int64_t at = found - output.values.begin();
  trace.first_non_finite = {.layer = layer,
                            .position = output.first_position + at / output.width,
                            .index = at % output.width,
                            .value = *found};
}

void add_errors(TracedLayer& layer, const LayerOutput& output, const LayerOutput& expected) {
  for (int64_t row = 0; row < output.rows(); ++row) {
    const double error = relative_error(output.row(row), expected.row(row));
    if (layer.error && error <= layer.error->relative_error) continue;
    layer.error = {.relative_error = error, .position = output.first_position + row};
  }
}

LayerTrace read_values(LayerReader& reader, const std::vector<TokenId>& prompt, const LayerTraceOptions& options) {
  std::optional<LayerReader> reference;
  if (options.reference) {
    reference.emplace(*options.reference, prompt, EngineOptions{.step_tokens = options.step_tokens});
  }
  LayerTrace trace;
  while (const auto outputs = reader.next_step()) {
    trace.layers.resize(outputs->size());
    for (size_t layer = 0; layer < outputs->size(); ++layer) add_values(trace, layer, (*outputs)[layer]);
    if (!reference) continue;
    const std::vector<LayerOutput> expected = reference->next_step().value();
    if (!std::ranges::equal(*outputs, expected, same_shape)) {
      fail(ErrorKind::invalid_argument, "{} has {}, but the reference {} has {}. They must have the same shape.",
           reader.model().name, describe_shape(*outputs), options.reference->name, describe_shape(expected));
    }
    for (size_t layer = 0; layer < expected.size(); ++layer) {
      add_errors(trace.layers[layer], (*outputs)[layer], expected[layer]);
    }
  }
  return trace;
}

}  // namespace

LayerTrace trace_layers(const LoadedModel& model, const std::vector<TokenId>& prompt,
                        const LayerTraceOptions& options) {
  check_options(model, options);
  LayerReader reader(model, prompt, {.step_tokens = options.step_tokens, .trace = options.trace});
  LayerTrace trace = read_values(reader, prompt, options);

  std::vector<std::vector<double>> samples(trace.layers.size());
  for (int64_t run = 0; run < options.repeat; ++run) {
    const std::vector<double> durations = reader.time_layers();
    for (size_t layer = 0; layer < samples.size(); ++layer) samples[layer].push_back(durations[layer]);
  }
  for (size_t layer = 0; layer < samples.size(); ++layer) {
    trace.layers[layer].duration_ms = median(samples[layer]).value();
    const std::optional<LayerError>& error = trace.layers[layer].error;
    if (!trace.first_divergence && error && error->relative_error > options.threshold) trace.first_divergence = layer;
  }
  return trace;
}

}  // namespace treadle
