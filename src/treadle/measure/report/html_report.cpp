#include "treadle/measure/report/html_report.h"

#include "treadle/base/format.h"
#include "treadle/base/html_page.h"
#include "treadle/measure/report/roofline_chart.h"
#include "treadle/measure/report/wording.h"

namespace treadle {
namespace {

constexpr std::string_view legend =
    "A point is one kernel's total in the step. Its size shows its share of the time, its color the arithmetic that "
    "it does, and its label how near it comes to its limit: the slope, or the ceiling of its color. A kernel that "
    "only moves data or takes next to no time appears in the table alone.";

std::string note(std::string_view text) { return html_element("p", text, R"( class="note")") + "\n"; }

std::string table(const PhaseProfile& phase) {
  const std::vector<std::vector<std::string>> rows = kernel_table(phase);
  std::string html = "<table>\n";
  for (size_t row = 0; row < rows.size(); ++row) {
    const bool worst = row > 0 && &phase.kernels[row - 1] == largest_loss(phase.kernels);
    html += worst ? R"(<tr class="worst">)" : "<tr>";
    for (const std::string& cell : rows[row]) html += html_element(row == 0 ? "th" : "td", cell);
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

std::string section(const Profile& profile, const PhaseProfile& phase) {
  std::string html =
      formatted("{}\n{}\n<div class=\"wide\">\n{}{}</div>\n", html_element("h2", name(phase.phase)),
                html_element("p", describe_step(profile, phase)), roofline_chart(phase, profile.limits), table(phase));
  for (const std::string& text : table_notes(phase)) html += note(text);
  return html;
}

}  // namespace

std::string html_report(const Profile& profile) {
  std::string html = "<dl>\n";
  html += html_element("dt", "Device") + html_element("dd", profile.device) + "\n";
  html += html_element("dt", "Limits") + html_element("dd", describe_limits(profile.limits)) + "\n</dl>\n";
  for (const PhaseProfile& phase : profile.phases) {
    html += html_element("p", describe_largest_loss(phase), R"( class="loss")") + "\n";
  }
  html += note(legend);
  for (const PhaseProfile& phase : profile.phases) html += section(profile, phase);
  return html_page("Profile of " + profile.model, html);
}

}  // namespace treadle
