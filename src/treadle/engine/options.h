#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "treadle/base/trace.h"

namespace treadle {

class Program;

struct ProgramRun {
  const Program* program = nullptr;  // null where none ran
  std::vector<double> step_ms;       // for each of its steps
};

/// One step of the engine. The programs and their tensors are valid during the callback.
struct StepReport {
  int pass = 0;  // as in TraceEvent
  int64_t tokens = 0;
  int64_t sequences = 0;
  double start_ms = 0;
  double duration_ms = 0;  // wall time, with capture and transfers
  ProgramRun forward;      // its output is the logits; the rows that were sampled come first
  ProgramRun sampling;
};

/// A tool's view of every step.
struct Observer {
  std::function<void(const StepReport&)> on_step;
  bool keep_layer_outputs = false;  // as the forward program's observations
};

struct EngineOptions {
  /// The most tokens in one step, over all sequences. A longer prompt is computed in chunks.
  int64_t step_tokens = 512;
  /// The tokens that the KV cache holds for all requests together, and never fewer than the model's context. Each
  /// request counts its prompt and max_tokens, rounded up to a multiple of `page_tokens`; one that does not fit waits.
  int64_t cache_tokens = 0;
  Trace* trace = nullptr;  // must outlive the engine and its streams
  Observer observer;
};

}  // namespace treadle
