#include "treadle/measure/report/html_report.h"

#include "treadle/base/format.h"
#include "treadle/base/markup.h"
#include "treadle/measure/report/roofline_chart.h"
#include "treadle/measure/report/wording.h"

namespace treadle {
namespace {

constexpr std::string_view head = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { max-width: 1100px; margin: 2em auto; padding: 0 1em; color: #1f2933; background: #fff; }
body { font: 15px/1.5 system-ui, sans-serif; }
h1 { font-size: 1.5em; overflow-wrap: anywhere; }
h2 { margin: 1.6em 0 0; text-transform: capitalize; }
dl { display: grid; grid-template-columns: max-content auto; gap: 0 1.5em; }
dd { margin: 0; }
dt, th, .note { color: #52606d; }
.loss { padding: .5em .8em; border-left: 4px solid #d99a00; background: #fff8e1; }
.wide { overflow-x: auto; }
svg { display: block; min-width: 800px; overflow: visible; }
table { width: 100%; margin-top: 1em; border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: .25em .6em; border-bottom: 1px solid #e4e7eb; text-align: right; white-space: nowrap; }
tr > :first-child { text-align: left; }
tr.worst { background: #fff8e1; }
</style>
)";

constexpr std::string_view legend =
    "A point is one kernel's total in the step. Its size shows its share of the time, its color the arithmetic that "
    "it does, and its label how near it comes to its limit: the slope, or the ceiling of its color. A kernel that "
    "only moves data or takes next to no time appears in the table alone.";

std::string element(std::string_view tag, std::string_view text, std::string_view attributes = "") {
  return formatted("<{0}{1}>{2}</{0}>", tag, attributes, escape_markup(text));
}

std::string note(std::string_view text) { return element("p", text, R"( class="note")") + "\n"; }

std::string table(const PhaseProfile& phase) {
  const std::vector<std::vector<std::string>> rows = kernel_table(phase);
  std::string html = "<table>\n";
  for (size_t row = 0; row < rows.size(); ++row) {
    const bool worst = row > 0 && &phase.kernels[row - 1] == largest_loss(phase.kernels);
    html += worst ? R"(<tr class="worst">)" : "<tr>";
    for (const std::string& cell : rows[row]) html += element(row == 0 ? "th" : "td", cell);
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

std::string section(const Profile& profile, const PhaseProfile& phase) {
  std::string html =
      formatted("{}\n{}\n<div class=\"wide\">\n{}{}</div>\n", element("h2", name(phase.phase)),
                element("p", describe_step(profile, phase)), roofline_chart(phase, profile.limits), table(phase));
  for (const std::string& text : table_notes(phase)) html += note(text);
  return html;
}

}  // namespace

std::string html_report(const Profile& profile) {
  const std::string title = "Profile of " + profile.model;
  std::string html = formatted("{}{}\n{}\n<dl>\n", head, element("title", title), element("h1", title));
  html += element("dt", "Device") + element("dd", profile.device) + "\n";
  html += element("dt", "Limits") + element("dd", describe_limits(profile.limits)) + "\n</dl>\n";
  for (const PhaseProfile& phase : profile.phases) {
    html += element("p", describe_largest_loss(phase), R"( class="loss")") + "\n";
  }
  html += note(legend);
  for (const PhaseProfile& phase : profile.phases) html += section(profile, phase);
  return html + "</html>\n";
}

}  // namespace treadle
