#include "treadle/optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "treadle/base/format.h"
#include "treadle/optim/checks.h"

namespace treadle::optim {

Decay parse_decay(std::string_view name) {
  if (name == "constant") return Decay::constant;
  if (name == "cosine") return Decay::cosine;
  if (name == "linear") return Decay::linear;
  if (name == "stable-decay") return Decay::stable_decay;
  fail(ErrorKind::invalid_argument, "There is no schedule \"{}\". Choose constant, cosine, linear or stable-decay.",
       name);
}

double Schedule::operator()(int64_t step) const {
  require_not_negative("Schedule", "floor", floor);
  require_not_negative("Schedule", "peak less floor", peak - floor);
  require_not_negative("Schedule", "the step", static_cast<double>(step));
  require_not_negative("Schedule", "warmup_steps", static_cast<double>(warmup_steps));
  if (decay != Decay::constant) require_positive("Schedule", "total_steps", static_cast<double>(total_steps));
  if (decay == Decay::stable_decay) require_not_negative("Schedule", "decay_steps", static_cast<double>(decay_steps));

  if (step < warmup_steps) return peak * static_cast<double>(step + 1) / static_cast<double>(warmup_steps);
  if (decay == Decay::constant) return peak;
  if (step >= total_steps) return floor;
  const int64_t begin = decay == Decay::stable_decay ? std::max(warmup_steps, total_steps - decay_steps) : warmup_steps;
  if (step <= begin) return peak;
  const double done = static_cast<double>(step - begin) / static_cast<double>(total_steps - begin);
  return floor + (peak - floor) * (decay == Decay::cosine ? (1 + std::cos(std::numbers::pi * done)) / 2 : 1 - done);
}

}  // namespace treadle::optim
