#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "treadle/base/trace.h"

namespace treadle {

class Program;
struct LoadedModel;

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

/// Where the tokens come from that a step verifies along with its own. It changes no greedy or seeded answer.
struct DraftOptions {
  bool enabled = true;
  /// A smaller model with the same tokenizer, on the same backend. Null looks drafts up in the request's own tokens.
  std::shared_ptr<const LoadedModel> model;
  int64_t most_tokens = 15;  // for one sequence in one step
  /// False always drafts `most_tokens`, whether that pays or not.
  bool adaptive = true;
};

struct EngineOptions {
  /// The most tokens in one step, over all sequences. A longer prompt is computed in chunks. Unset, it is 512; CUDA
  /// takes 2,048 while no request is decoding, if it has the memory. An encoder's texts are never cut, and on a GPU its
  /// steps have 8,192.
  std::optional<int64_t> step_tokens;
  /// The tokens that the KV cache holds for all requests together, and never fewer than the model's context.
  /// When they run out, the last request in line gives up its pages and resumes later.
  int64_t cache_tokens = 0;
  /// Instead of `cache_tokens`: the bytes of all pages and state slots. Too few for one context is an error.
  uint64_t cache_bytes = 0;
  /// The most requests that run at once; the others wait. 0 is 64, or 8 for a model with windows or recurrent state,
  /// where each has memory set aside.
  int64_t max_sequences = 0;
  DraftOptions draft;
  /// Queues a step before the tokens of the last are read. Unset does so where the backend is asynchronous.
  std::optional<bool> run_ahead;
  /// Pads steps to a few shapes, so that few programs are captured. Unset does so on CUDA, unless there is a trace or
  /// an observer, which would see the padding.
  std::optional<bool> pad_steps;
  Trace* trace = nullptr;  // must outlive the engine and its streams
  Observer observer;
};

}  // namespace treadle
