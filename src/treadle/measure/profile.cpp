#include "treadle/measure/profile.h"

#include <algorithm>
#include <map>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/core/program.h"
#include "treadle/core/transfer.h"

namespace treadle {
namespace {

/// Of an even number, the quicker of the middle two: noise only ever adds time.
template <class Item, class Duration>
Item& middle(std::vector<Item>& items, Duration duration_of) {
  const auto place = items.begin() + (std::ssize(items) - 1) / 2;
  std::ranges::nth_element(items, place, {}, duration_of);
  return *place;
}

}  // namespace

PhaseProfile median_step(Phase phase, std::vector<TimedStep> run) {
  if (run.empty()) fail(ErrorKind::invalid_argument, "A run of no steps has no median.");
  const int64_t most_tokens = std::ranges::max_element(run, {}, &TimedStep::tokens)->tokens;
  std::vector<int64_t> full;
  double run_ms = 0;
  for (int64_t index = 0; index < std::ssize(run); ++index) {
    run_ms += run[index].duration_ms;
    if (run[index].tokens == most_tokens) full.push_back(index);
  }
  const int64_t chosen = middle(full, [&](int64_t index) { return run[index].duration_ms; });
  return {.phase = phase,
          .step = std::move(run[chosen]),
          .step_index = chosen,
          .run_steps = std::ssize(run),
          .run_ms = run_ms};
}

Profile profile_model(const LoadedModel& model, const DeviceLimits& limits, BenchmarkOptions options) {
  if (options.prompt_tokens == 0 && options.decode_tokens == 0) {
    fail(ErrorKind::invalid_argument, "A profile needs a prompt or tokens to decode, but both lengths are 0.");
  }
  std::vector<TimedStep> run;
  std::map<Phase, std::vector<PhaseProfile>> medians;
  options.on_step = [&](const StepReport& report) {
    if (std::ranges::any_of(report.forward.program->steps(), is_transfer, &Step::node)) {
      fail(ErrorKind::unsupported, "{} is split between two devices, and a profile has the limits of one. Use trace.",
           model.name);
    }
    run.push_back(TimedStep::of(report));
  };
  options.on_run_end = [&](Phase phase) { medians[phase].push_back(median_step(phase, std::exchange(run, {}))); };
  run_benchmark(model, options);

  Profile profile{
      .model = model.name, .device = model.backend->description(), .depth = options.depth, .limits = limits};
  for (auto& [phase, candidates] : medians) {
    PhaseProfile& chosen = middle(candidates, [](const PhaseProfile& one) { return one.step.duration_ms; });
    chosen.kernels = place_on_roofline(chosen.step.calls, limits);
    profile.phases.push_back(std::move(chosen));
  }
  return profile;
}

}  // namespace treadle
