// A profile in words and table cells, which the terminal and the HTML report share.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "treadle/measure/profile.h"

namespace treadle {

/// Three digits and a decimal prefix: (24.13e9, "B/s") is "24.1 GB/s".
std::string with_prefix(double amount, std::string_view unit);

/// "83%", "0.4%"
std::string percent(double fraction);

/// "memory 24.1 GB/s, f32 196 Gop/s, int8 600 Gop/s"
std::string describe_limits(const DeviceLimits& limits);

/// Which step was taken, its wall time, and the share of it that the kernels explain.
std::string describe_step(const Profile& profile, const PhaseProfile& phase);

/// A row of headings, and then one for each kernel.
std::vector<std::vector<std::string>> kernel_table(const PhaseProfile& phase);

/// What a reader must know to read that table rightly, if anything.
std::vector<std::string> table_notes(const PhaseProfile& phase);

std::string describe_largest_loss(const PhaseProfile& phase);

}  // namespace treadle
