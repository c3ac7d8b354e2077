#include "treadle/measure/report/timeline.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "treadle/measure/layer_reader.h"

namespace treadle {
namespace {

constexpr int process = 1;

/// A whole number of eighths of a microsecond. Those add up exactly, here and in the viewer's nanoseconds, so that
/// rounding never lets a slice end after the one that holds it.
double microseconds(double duration_ms) { return std::floor(duration_ms * 8000) / 8; }

double microseconds(std::span<const KernelCall> calls) {
  double total = 0;
  for (const KernelCall& call : calls) total += microseconds(call.duration_ms);
  return total;
}

Json naming_event(std::string_view kind, int track, std::string_view name) {
  return Json::Object{
      {"name", kind}, {"ph", "M"}, {"pid", process}, {"tid", track}, {"args", Json::Object{{"name", name}}}};
}

void add_track(Json::Array& events, const PhaseProfile& phase, int track) {
  double now = 0;
  const auto add_slice = [&](std::string_view name, std::string_view category, double duration, Json::Object details) {
    events.emplace_back(Json::Object{{"name", name},
                                     {"cat", category},
                                     {"ph", "X"},
                                     {"pid", process},
                                     {"tid", track},
                                     {"ts", now},
                                     {"dur", duration},
                                     {"args", std::move(details)}});
  };
  const TimedStep& step = phase.step;
  events.push_back(naming_event("thread_name", track, name(phase.phase)));
  add_slice(name(phase.phase), "step", microseconds(step.duration_ms),
            {{"tokens", step.tokens}, {"sequences", step.sequences}});
  for (auto first = step.calls.begin(); first != step.calls.end();) {
    const auto end =
        std::find_if(first, step.calls.end(), [&](const KernelCall& call) { return call.scope != first->scope; });
    add_slice(to_string(first->scope), "layer", microseconds({first, end}), {});
    for (; first != end; ++first) {
      add_slice(first->name, "kernel", microseconds(first->duration_ms),
                {{"bytes", first->cost.bytes}, {"ops", first->cost.operations}, {"arithmetic", first->arithmetic}});
      now += microseconds(first->duration_ms);
    }
  }
}

}  // namespace

Json chrome_timeline(const Profile& profile) {
  Json::Array events{naming_event("process_name", 0, profile.model + " on " + profile.device)};
  int track = process;
  for (const PhaseProfile& phase : profile.phases) add_track(events, phase, ++track);
  return Json::Object{{"traceEvents", std::move(events)}, {"displayTimeUnit", "ms"}};
}

}  // namespace treadle
