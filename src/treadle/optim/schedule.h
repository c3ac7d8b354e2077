#pragma once

#include <cstdint>
#include <string_view>

namespace treadle::optim {

enum class Decay {
  constant,
  cosine,
  linear,
  stable_decay,  // constant, and then linear over the last `decay_steps`
};

/// From "constant", "cosine", "linear" or "stable-decay".
Decay parse_decay(std::string_view name);

/// A learning rate that rises in a line to `peak`, and then falls to reach `floor` at step `total_steps`.
struct Schedule {
  Decay decay = Decay::cosine;
  double peak = 1e-3;
  double floor = 0;
  int64_t warmup_steps = 0;
  int64_t total_steps = 0;
  int64_t decay_steps = 0;  // for `stable_decay` alone

  /// The rate of a step, counted from 0. Warm-up gives peak * (step + 1) / warmup_steps, so that no step has rate 0.
  double operator()(int64_t step) const;
};

}  // namespace treadle::optim
