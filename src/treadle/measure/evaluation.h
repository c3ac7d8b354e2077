#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>

#include "treadle/base/trace.h"
#include "treadle/measure/scores.h"
#include "treadle/measure/windows.h"
#include "treadle/nn/model.h"

namespace treadle {

struct EvaluationOptions {
  /// In each window, only the predictions made at this position and later are scored. Position 0 predicts token 1.
  int64_t score_from = 0;
  /// A model with the same vocabulary, which is given the same ids.
  std::optional<LoadedModel> reference;
  /// A NumPy file to write: f32 [positions of all windows, vocabulary].
  std::filesystem::path save_logits;
  /// Called as positions are done. What it throws ends the evaluation.
  std::function<void(int64_t done, int64_t total)> on_progress;
  Trace* trace = nullptr;
};

struct Evaluation {
  double perplexity = 0;
  int64_t positions = 0;
  int64_t scored_tokens = 0;
  std::optional<Agreement> agreement;      // over the scored positions
  std::optional<double> perplexity_error;  // standard; nothing for fewer than two scored tokens
};

/// Scores how well a model predicts each window's tokens. It holds the logits of one engine step at a time.
Evaluation evaluate(const LoadedModel& model, std::span<const Window> windows, const EvaluationOptions& options = {});

}  // namespace treadle
