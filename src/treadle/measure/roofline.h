#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/measure/timed_step.h"

namespace treadle {

enum class Bound { memory, compute };

/// "memory" or "compute"
std::string_view name(Bound bound);

/// The calls of one kernel in one step, added up and set against the device's limits.
struct KernelRow {
  std::string name;
  std::string arithmetic;
  int64_t calls = 0;
  Cost cost;
  double duration_ms = 0;
  Bound bound = Bound::memory;  // whether its bytes or its operations take longer at their ceiling
  double limit_ms = 0;          // how long those take

  /// Above 1 where it beats the ceiling. Nothing where it was too quick for the clock.
  std::optional<double> fraction_of_limit() const {
    return duration_ms > 0 ? std::optional(limit_ms / duration_ms) : std::nullopt;
  }
  double lost_ms() const { return duration_ms - limit_ms; }
};

/// The ceiling of one kind of arithmetic, or an error where it was not measured.
double ops_per_second(const DeviceLimits& limits, std::string_view arithmetic);

/// A row for each name and arithmetic, with the longest time first.
std::vector<KernelRow> place_on_roofline(std::span<const KernelCall> calls, const DeviceLimits& limits);

/// The row that takes the most time beyond its limit. Null where none is slower than its limit.
const KernelRow* largest_loss(std::span<const KernelRow> rows);

/// The arithmetic that does the most operations.
std::string dominant_arithmetic(std::span<const KernelRow> rows);

}  // namespace treadle
