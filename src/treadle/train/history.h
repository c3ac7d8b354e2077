#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "treadle/base/json.h"

namespace treadle::train {

/// Losses are means over the learned tokens, in nats.
struct StepMetrics {
  int64_t step = 0;  // from 1
  double loss = 0;   // of its batch, before its update
  double learning_rate = 0;
  double gradient_norm = 0;  // before clipping
  int64_t tokens = 0;        // read by all ranks
  double seconds = 0;        // without evaluating and saving

  Json to_json() const;
};

struct HeldOutLoss {
  int64_t step = 0;  // the updates so far
  double loss = 0;

  Json to_json() const;
};

/// All that a run has measured.
struct History {
  std::vector<StepMetrics> steps;
  std::vector<HeldOutLoss> held_out;

  /// Over the latest `count` steps, or all; 0 before the first.
  double tokens_per_s(std::optional<size_t> count = {}) const;

  /// The lines of the metrics file, in order.
  Json::Array lines() const;
  static History from_lines(const Json::Array& lines);
};

/// Both losses against the step, as an SVG file.
std::string loss_chart(const History& history);

}  // namespace treadle::train
