#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/base/html_page.h"
#include "treadle/base/markup.h"
#include "treadle/io/file_names.h"
#include "treadle/ml/table/summary.h"

namespace treadle::ml {
namespace {

constexpr std::string_view style = R"(body { max-width: 860px; }
h2 { font-size: 1.15em; text-transform: none; }
table { width: auto; }
td, th { max-width: 22em; overflow: hidden; text-overflow: ellipsis; }
.words td, .words th { text-align: left; }
.bars td { border: 0; }
.bar { width: 420px; }
.bar div { height: 14px; background: #2563b0; border-radius: 2px; }
.bar .faint { background: #9aa5b1; }
svg { min-width: 0; max-width: 520px; font-size: 12px; fill: #52606d; }
)";

struct Bar {
  std::string label;
  double value = 0;
  bool is_faint = false;
};

/// A bar is as long as its share of `full`. A value below 0 has none.
std::string bars(const std::vector<Bar>& items, double full) {
  std::string html = "<table class=\"bars\">\n";
  for (const Bar& bar : items) {
    html += formatted(R"(<tr>{}<td class="bar"><div{} style="width: {:.1f}%"></div></td>{}</tr>)",
                      html_element("td", bar.label), bar.is_faint ? R"( class="faint")" : "",
                      full > 0 ? std::clamp(100 * bar.value / full, 0.0, 100.0) : 0.0,
                      html_element("td", formatted("{:.4f}", bar.value)));
  }
  return html + "\n</table>\n";
}

/// `attributes` gives those of the cell in a row and a column.
template <class Attributes>
std::string table(const TextRows& rows, std::string_view kind, Attributes attributes) {
  std::string html = formatted("<div class=\"wide\"><table class=\"{}\">\n", kind);
  for (size_t row = 0; row < rows.size(); ++row) {
    html += "<tr>";
    for (size_t column = 0; column < rows[row].size(); ++column) {
      html += html_element(row == 0 ? "th" : "td", rows[row][column], attributes(row, column));
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string no_attributes(size_t /*row*/, size_t /*column*/) { return ""; }

/// Each count is shaded by its share of the true class: blue where it is right, orange where it is wrong.
std::string heat_map(const TextRows& rows, const ConfusionMatrix& matrix) {
  return table(rows, "counts", [&](size_t row, size_t column) -> std::string {
    if (row == 0 || column == 0) return "";
    int64_t total = 0;
    for (size_t predicted = 0; predicted < matrix.labels.size(); ++predicted) total += matrix.at(row - 1, predicted);
    const double share =
        static_cast<double>(matrix.at(row - 1, column - 1)) / static_cast<double>(std::max<int64_t>(total, 1));
    return formatted(" style=\"background: rgb({} / {:.2f})\"", row == column ? "37 99 176" : "226 110 20",
                     0.55 * std::sqrt(share));
  });
}

/// Predictions against the truth, on equal axes, so that perfect ones lie on the diagonal.
std::string scatter(const std::vector<std::pair<double, double>>& pairs) {
  constexpr double left = 90;
  constexpr double top = 10;
  constexpr double side = 400;
  double low = pairs[0].first;
  double high = low;
  for (const auto& [truth, predicted] : pairs) {
    low = std::min({low, truth, predicted});
    high = std::max({high, truth, predicted});
  }
  if (high == low) high = low + 1;
  const auto x = [&](double value) { return left + side * (value - low) / (high - low); };
  const auto y = [&](double value) { return top + side * (high - value) / (high - low); };
  std::string svg = R"(<svg viewBox="0 0 520 460" role="img" aria-label="Predicted against true values">)";
  const double power = std::pow(10, std::floor(std::log10((high - low) / 2)));
  const double step = power * ((high - low) / power > 12 ? 5 : (high - low) / power > 6 ? 2 : 1);
  for (int i = 0; i < 8 && (std::ceil(low / step) + i) * step <= high; ++i) {
    const double tick = (std::ceil(low / step) + i) * step;
    svg += formatted(R"(<path d="M{0:.1f} {2}v{4}M{3} {1:.1f}h{4}" stroke="#e4e7eb"/>)"
                     R"(<text x="{0:.1f}" y="428" text-anchor="middle">{5}</text>)"
                     R"(<text x="84" y="{1:.1f}" dy="4" text-anchor="end">{5}</text>)",
                     x(tick), y(tick), top, left, side, rounded(tick));
  }
  svg += formatted(R"(<path d="M{} {}l{} -{}" stroke="#52606d" stroke-dasharray="4"/>)", left, top + side, side, side);
  for (const auto& [truth, predicted] : pairs) {
    svg += formatted(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="#2563b0" opacity=".45"/>)", x(truth), y(predicted));
  }
  return svg + R"svg(<text x="290" y="452" text-anchor="middle">true</text>)svg"
               R"svg(<text transform="translate(14 210) rotate(-90)" text-anchor="middle">predicted</text></svg>)svg";
}

std::string errors(const TableFit& fit) {
  const TextRows rows = error_rows(fit);
  if (rows.empty()) return "";
  const auto& matrix = fit.assessment.confusion;
  const std::string heading = html_element("h2", error_heading(fit));
  if (matrix && matrix->labels.size() <= most_classes_in_a_matrix) return heading + heat_map(rows, *matrix);
  return heading + table(rows, "counts", no_attributes) + (matrix ? "" : scatter(fit.assessment.residuals->pairs));
}

std::string importance(const TableFit& fit) {
  std::vector<Bar> items;
  for (const auto& [name, weight] : ranked_importances(fit)) items.push_back({.label = name, .value = weight});
  if (items.empty()) return "";
  return html_element("h2", "Importance: " + fit.assessment.importance_method) + bars(items, items[0].value);
}

}  // namespace

std::string html_report(const TableFit& fit) {
  const Assessment& result = fit.assessment;
  std::string body = html_element("p", describe_task(fit)) + html_element("h2", "Score") +
                     html_element("p", describe_score(fit)) +
                     bars({{fit.algorithm, result.score}, {"baseline", result.baseline_score, true}}, 1) + errors(fit) +
                     importance(fit) + html_element("h2", "Columns") + table(column_rows(fit), "words", no_attributes);
  if (!fit.steps.empty()) body += html_element("p", "Prepared: " + io::printable_list(fit.steps) + ".");
  for (const std::string& note : fit.notes) body += html_element("p", note, R"( class="loss")") + "\n";
  return html_page(formatted("{} on {}", fit.algorithm, fit.source), body, style);
}

}  // namespace treadle::ml
