#pragma once

#include <string>
#include <vector>

#include "treadle/measure/profile.h"

namespace treadle {

/// An <svg> element: the phase's kernels under the ceilings, as operations each second against operations for each
/// byte, on logarithmic axes. It leaves out kernels that only move data or take next to no time.
std::string roofline_chart(const PhaseProfile& phase, const DeviceLimits& limits);

/// Moves ascending positions apart until they are `gap` apart and within [first, last], where they must fit.
std::vector<double> spread_apart(std::vector<double> positions, double gap, double first, double last);

}  // namespace treadle
