#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "treadle/measure/benchmark.h"
#include "treadle/measure/roofline.h"

namespace treadle {

/// One real step that stands for prefill or for decode.
struct PhaseProfile {
  Phase phase = Phase::prefill;
  TimedStep step;
  std::vector<KernelRow> kernels;
  int64_t step_index = 0;  // in its run, from 0
  int64_t run_steps = 0;   // a long prompt takes several
  double run_ms = 0;       // the wall time of them all
};

struct Profile {
  std::string model;
  std::string device;
  int64_t depth = 0;
  DeviceLimits limits;
  std::vector<PhaseProfile> phases;  // prefill, then decode; one that was skipped is absent
};

/// The step of median wall time among those of a run that have the most tokens. Its kernels are not yet placed.
PhaseProfile median_step(Phase phase, std::vector<TimedStep> run);

/// Runs the benchmark with every kernel timed, and places a step of each phase on the roofline of `limits`, which
/// come from `Backend::measure_limits`. The step is the median one of the runs' median steps.
Profile profile_model(const LoadedModel& model, const DeviceLimits& limits, BenchmarkOptions options = {});

}  // namespace treadle
