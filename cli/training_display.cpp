#include "training_display.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "console.h"
#include "treadle/base/format.h"
#include "treadle/base/trace.h"

namespace treadle::cli {
namespace {

constexpr size_t recent_steps = 20;

std::string readable_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return formatted("{}s", whole);
  if (whole < 3600) return formatted("{}m {:02}s", whole / 60, whole % 60);
  return formatted("{}h {:02}m", whole / 3600, whole / 60 % 60);
}

}  // namespace

void TrainingDisplay::show(const train::History& history) {
  const train::StepMetrics& last = history.steps.back();
  const bool redraws = can_show_status() && last.step < steps_;
  if (shown_ms_ && last.step < steps_ && now_ms() - *shown_ms_ < (redraws ? 100 : 5000)) return;
  shown_ms_ = now_ms();

  const auto recent = std::span(history.steps).last(std::min(recent_steps, history.steps.size()));
  double step_seconds = 0;
  for (const train::StepMetrics& step : recent) step_seconds += step.seconds / static_cast<double>(recent.size());
  const std::string line =
      formatted("step {} of {}: loss {:.4f}, {} tokens/s, {} left", with_commas(last.step), with_commas(steps_),
                last.loss, with_commas(std::llround(history.tokens_per_s(recent_steps))),
                readable_duration(step_seconds * static_cast<double>(steps_ - last.step)));
  if (redraws) {
    show_status(line);
  } else {
    note(line);
  }
}

void TrainingDisplay::show(const train::HeldOutLoss& held_out) {
  note(formatted("held-out loss {}: {:.4f}",
                 held_out.step == 0 ? "before training" : "after step " + with_commas(held_out.step), held_out.loss));
}

}  // namespace treadle::cli
