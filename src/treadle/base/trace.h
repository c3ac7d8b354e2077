#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace treadle {

/// Milliseconds on a steady clock.
inline double now_ms() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

struct TraceEvent {
  std::string step;  // load, tokenize, embed, layer, lm_head, sample or decode
  int layer = -1;    // for the step `layer`
  int pass = -1;     // the engine step that it belongs to, if any
  int tokens = 0;    // how many were handled
  double start_ms = 0;
  double duration_ms = 0;
};

/// Where time went. Whoever traces takes a `Trace*`, and null turns tracing off.
using Trace = std::vector<TraceEvent>;

}  // namespace treadle
