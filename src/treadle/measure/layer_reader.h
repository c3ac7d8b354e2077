#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "treadle/engine/engine.h"

namespace treadle {

/// "embed", "layer 3"
std::string to_string(const ScopeName& scope);

/// What one layer gave in one engine step, for consecutive positions of the prompt.
struct LayerOutput {
  ScopeName scope;
  int64_t first_position = 0;
  int64_t width = 0;
  std::vector<float> values;  // [rows, width]

  int64_t rows() const { return std::ssize(values) / width; }
  std::span<const float> row(int64_t index) const { return std::span(values).subspan(index * width, width); }
};

/// Runs one prompt through an engine that keeps each layer's output.
class LayerReader {
 public:
  /// The observer of `options` is replaced.
  LayerReader(const LoadedModel& model, std::vector<TokenId> prompt, EngineOptions options);
  LayerReader(const LayerReader&) = delete;
  LayerReader& operator=(const LayerReader&) = delete;

  /// Computes the next part of the prompt, or gives nothing after the last. Only the last has a row of logits.
  std::optional<std::vector<LayerOutput>> next_step();
  /// Computes the whole prompt anew, and returns the milliseconds of each layer, in the order of `next_step`.
  std::vector<double> time_layers();

  const LoadedModel& model() const { return engine_.model(); }

 private:
  Stream submit();
  bool step(std::function<void(const StepReport&)> on_step);

  std::vector<TokenId> prompt_;
  std::function<void(const StepReport&)> on_step_;
  Engine engine_;
  Stream stream_;
  int64_t computed_ = 0;  // tokens, by `next_step`
};

}  // namespace treadle
