#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "treadle/base/trace.h"
#include "treadle/engine/options.h"
#include "treadle/engine/request.h"
#include "treadle/nn/model.h"

namespace treadle {

enum class Phase { prefill, decode };

/// "prefill" or "decode"
std::string_view name(Phase phase);

struct BenchmarkOptions {
  int64_t prompt_tokens = 512;  // 0 skips the part, here and in the next
  int64_t decode_tokens = 128;
  int64_t depth = 0;  // tokens already cached when either part starts
  int64_t sequences = 1;
  int64_t repeat = 5;
  DraftOptions draft = {.enabled = false};  // with random weights or ids, acceptance means nothing
  Trace* trace = nullptr;
  /// These see the timed runs alone: each step with its kernels' times, which slows it, and then the end of the run.
  std::function<void(const StepReport&)> on_step;
  std::function<void(Phase)> on_run_end;
};

/// Tokens each second, summed over sequences. Nothing for a part that was skipped.
struct Speeds {
  std::optional<double> prompt;
  std::optional<double> decode;
};

struct Benchmark {
  Speeds median;
  std::vector<Speeds> samples;  // one for each repeat
  // Totals of the timed runs.
  int64_t decode_steps = 0;
  double decode_ms = 0;
  DraftCounts draft;
  int64_t captures = 0;  // of programs
};

/// The context to load the model with.
int64_t benchmark_context(const BenchmarkOptions& options);

/// Times a prompt of seeded random ids and a greedy decode apart, through the engine, after one untimed warm-up.
Benchmark run_benchmark(const LoadedModel& model, const BenchmarkOptions& options = {});

/// Nothing where there are no values.
std::optional<double> median(std::vector<double> values);

}  // namespace treadle
