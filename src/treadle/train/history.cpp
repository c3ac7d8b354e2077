#include "treadle/train/history.h"

#include <algorithm>
#include <span>

namespace treadle::train {
namespace {

constexpr int line_version = 1;

}  // namespace

Json StepMetrics::to_json() const {
  return Json::Object{
      {"version", line_version},        {"step", step},     {"loss", loss},      {"learning_rate", learning_rate},
      {"gradient_norm", gradient_norm}, {"tokens", tokens}, {"seconds", seconds}};
}

Json HeldOutLoss::to_json() const {
  return Json::Object{{"version", line_version}, {"step", step}, {"held_out_loss", loss}};
}

double History::tokens_per_s(std::optional<size_t> count) const {
  double tokens = 0;
  double seconds = 0;
  for (const StepMetrics& step : std::span(steps).last(std::min(count.value_or(steps.size()), steps.size()))) {
    tokens += static_cast<double>(step.tokens);
    seconds += step.seconds;
  }
  return seconds > 0 ? tokens / seconds : 0;
}

Json::Array History::lines() const {
  Json::Array lines;
  auto next = held_out.begin();
  for (const StepMetrics& step : steps) {
    for (; next != held_out.end() && next->step < step.step; ++next) lines.push_back(next->to_json());
    lines.push_back(step.to_json());
  }
  for (; next != held_out.end(); ++next) lines.push_back(next->to_json());
  return lines;
}

History History::from_lines(const Json::Array& lines) {
  History history;
  for (const Json& line : lines) {
    if (const Json* loss = line.find("held_out_loss")) {
      history.held_out.push_back({line.at("step").integer(), loss->number()});
      continue;
    }
    history.steps.push_back({.step = line.at("step").integer(),
                             .loss = line.at("loss").number(),
                             .learning_rate = line.at("learning_rate").number(),
                             .gradient_norm = line.at("gradient_norm").number(),
                             .tokens = line.at("tokens").integer(),
                             .seconds = line.at("seconds").number()});
  }
  return history;
}

}  // namespace treadle::train
