#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "treadle/engine/options.h"
#include "treadle/measure/statistics.h"
#include "treadle/nn/model.h"
#include "treadle/text/tokenizer.h"

namespace treadle {

struct LayerTraceOptions {
  /// A model with the same vocabulary and layers of the same width, which is given the same ids.
  std::optional<LoadedModel> reference;
  /// The models part ways at the first layer whose relative error is above this.
  double threshold = 0.01;
  int64_t repeat = 3;  // timed runs, after the one that reads the values
  int64_t step_tokens = 512;
  Trace* trace = nullptr;
};

/// The token whose output lies furthest from the reference's. Over all tokens at once, the huge values that many
/// models give their first token would hide the rest.
struct LayerError {
  double relative_error = 0;
  int64_t position = 0;
};

struct TracedLayer {
  std::string name;        // "embed", "layer 0", ..., "lm_head"
  double duration_ms = 0;  // for the whole prompt; the median of the timed runs
  ValueStatistics values;  // of its output: for every token, but lm_head's for the last alone
  std::optional<LayerError> error;
};

struct NonFiniteValue {
  size_t layer = 0;      // in `LayerTrace::layers`
  int64_t position = 0;  // in the prompt
  int64_t index = 0;     // in that token's output
  float value = 0;
};

struct LayerTrace {
  std::vector<TracedLayer> layers;
  /// In the first layer that has any, at the first token that has any.
  std::optional<NonFiniteValue> first_non_finite;
  std::optional<size_t> first_divergence;  // in `layers`
};

/// Follows a prompt through the model, as the engine computes it for a first token. Values that are not finite are a
/// finding, not an error. It holds the layers' outputs of one engine step at a time.
LayerTrace trace_layers(const LoadedModel& model, const std::vector<TokenId>& prompt,
                        const LayerTraceOptions& options = {});

}  // namespace treadle
