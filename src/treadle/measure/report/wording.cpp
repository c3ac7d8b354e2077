#include "treadle/measure/report/wording.h"

#include <algorithm>
#include <array>

#include "treadle/base/format.h"

namespace treadle {
namespace {

std::string counted(int64_t count, std::string_view noun) {
  return formatted("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

std::string milliseconds(double duration_ms) { return formatted("{:.{}f} ms", duration_ms, duration_ms < 10 ? 3 : 1); }

/// "memory", or the arithmetic.
std::string ceiling_name(const KernelRow& row) { return row.bound == Bound::memory ? "memory" : row.arithmetic; }

std::string achieved_rate(const KernelRow& row) {
  if (row.duration_ms <= 0) return "-";
  const double seconds = row.duration_ms / 1000;
  return row.bound == Bound::memory ? with_prefix(row.cost.bytes / seconds, "B/s")
                                    : with_prefix(row.cost.operations / seconds, "op/s");
}

bool beats_ceiling(const PhaseProfile& phase, Bound bound) {
  return std::ranges::any_of(phase.kernels,
                             [&](const KernelRow& row) { return row.bound == bound && row.fraction_of_limit() > 1; });
}

}  // namespace

std::string with_prefix(double amount, std::string_view unit) {
  constexpr std::array prefixes{"", "k", "M", "G", "T", "P"};
  size_t prefix = 0;
  for (; amount >= 999.5 && prefix + 1 < prefixes.size(); ++prefix) amount /= 1000;
  return formatted("{:.3g} {}{}", amount, prefixes[prefix], unit);
}

std::string percent(double fraction) { return formatted("{:.{}f}%", 100 * fraction, fraction < 0.0995 ? 1 : 0); }

std::string describe_limits(const DeviceLimits& limits) {
  std::string text = "memory " + with_prefix(limits.bytes_per_s, "B/s");
  for (const auto& [name, rate] : limits.arithmetic) text += formatted(", {} {}", name, with_prefix(rate, "op/s"));
  return text;
}

std::string describe_step(const Profile& profile, const PhaseProfile& phase) {
  const TimedStep& step = phase.step;
  const std::string sequences = step.sequences > 1 ? formatted(" of {} sequences", step.sequences) : "";
  const std::string place =
      phase.run_steps > 1 ? formatted("step {} of {}", phase.step_index + 1, phase.run_steps) : "one step";
  const std::string depth = profile.depth > 0 ? formatted(", from depth {}", with_commas(profile.depth)) : "";
  return formatted("{}{} in {} ({}{}). The kernels add up to {:.1f}% of that.", counted(step.tokens, "token"),
                   sequences, milliseconds(step.duration_ms), place, depth, 100 * step.kernel_ms() / step.duration_ms);
}

std::vector<std::vector<std::string>> kernel_table(const PhaseProfile& phase) {
  std::vector<std::vector<std::string>> rows{
      {"kernel", "calls", "ms", "of step", "bytes", "operations", "bound by", "rate", "of limit"}};
  for (const KernelRow& row : phase.kernels) {
    const std::optional<double> fraction = row.fraction_of_limit();
    rows.push_back({row.name, std::to_string(row.calls), formatted("{:.3f}", row.duration_ms),
                    percent(row.duration_ms / phase.step.duration_ms), with_prefix(row.cost.bytes, "B"),
                    with_prefix(row.cost.operations, "op"), ceiling_name(row), achieved_rate(row),
                    fraction ? percent(*fraction) : "-"});
  }
  return rows;
}

std::vector<std::string> table_notes(const PhaseProfile& phase) {
  std::vector<std::string> notes;
  if (phase.phase == Phase::prefill && phase.run_steps > 1) {
    notes.push_back(
        formatted("The table holds one of {} steps, which took {} in all. Attention grows as a prompt goes on, and "
                  "only a step that ends a prompt runs lm_head.",
                  phase.run_steps, milliseconds(phase.run_ms)));
  }
  if (beats_ceiling(phase, Bound::memory)) {
    notes.emplace_back(
        "Above 100% of the memory limit, a kernel found data in a cache, or the device was busier when the limit was "
        "measured.");
  }
  if (beats_ceiling(phase, Bound::compute)) {
    notes.emplace_back(
        "Above 100% of an arithmetic limit, a kernel needs fewer instructions than the loop that measured it, or the "
        "device was busier then.");
  }
  return notes;
}

std::string describe_largest_loss(const PhaseProfile& phase) {
  const KernelRow* row = largest_loss(phase.kernels);
  if (row == nullptr) return formatted("No kernel of {} is slower than its limit.", name(phase.phase));
  return formatted("The largest loss in {} is {}: at {} of the {} limit, it loses {}, which is {} of the step.",
                   name(phase.phase), row->name, percent(row->fraction_of_limit().value()), ceiling_name(*row),
                   milliseconds(row->lost_ms()), percent(row->lost_ms() / phase.step.duration_ms));
}

}  // namespace treadle
