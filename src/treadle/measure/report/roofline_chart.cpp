#include "treadle/measure/report/roofline_chart.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>

#include "treadle/base/format.h"
#include "treadle/base/markup.h"
#include "treadle/measure/report/wording.h"

namespace treadle {
namespace {

// In pixels. Kernels often share a spot, so their labels stand in a column beside the plot, joined to them by lines.
constexpr double width = 1100;
constexpr double height = 480;
constexpr double left = 90;
constexpr double right = 640;
constexpr double top = 16;
constexpr double bottom = 430;
constexpr double label_left = right + 40;
constexpr double line_height = 18;
constexpr size_t most_points = 22;
constexpr double least_share = 0.002;  // of the step's time; kernels below either would only stretch the axes
constexpr double least_intensity = 0.01;
static_assert(most_points * line_height <= bottom - top);

struct Point {
  const KernelRow* row;
  double intensity;  // operations for each byte
  double rate;       // operations each second
};

/// A logarithmic scale between two pixel positions.
struct Axis {
  double least;
  double most;
  double from;
  double to;

  /// Leaves room at both ends for a point's radius or a ceiling's label.
  static Axis around(const std::vector<double>& values, double from, double to) {
    const auto [least, most] = std::ranges::minmax(values);
    return {least / 2, most * 2, from, to};
  }

  double operator()(double value) const {
    return from + (to - from) * std::log(value / least) / std::log(most / least);
  }

  /// The powers of ten that it holds, each times `digit`.
  std::vector<double> ticks(int digit) const {
    std::vector<double> values;
    for (auto power = static_cast<int>(std::ceil(std::log10(least / digit))); digit * std::pow(10, power) <= most;
         ++power) {
      values.push_back(digit * std::pow(10, power));
    }
    return values;
  }
};

std::vector<Point> points_of(const PhaseProfile& phase) {
  std::vector<Point> points;
  for (const KernelRow& row : phase.kernels) {
    if (row.cost.bytes <= 0 || row.duration_ms <= least_share * phase.step.duration_ms) continue;
    const double intensity = row.cost.operations / row.cost.bytes;
    if (intensity >= least_intensity) points.push_back({&row, intensity, 1000 * row.cost.operations / row.duration_ms});
    if (points.size() == most_points) break;
  }
  std::ranges::sort(points, std::greater(), &Point::rate);
  return points;
}

class Chart {
 public:
  Chart(const PhaseProfile& phase, const DeviceLimits& limits)
      : phase_(phase), limits_(limits), ceilings_(limits.arithmetic), points_(points_of(phase)) {
    std::ranges::sort(ceilings_, std::greater(), &DeviceLimits::Arithmetic::ops_per_s);
    std::vector<double> intensities;
    std::vector<double> rates;
    for (const auto& [name, rate] : ceilings_) {
      const double ridge = rate / limits.bytes_per_s;
      intensities.insert(intensities.end(), {ridge / 20, ridge * 2});  // so that both the slope and the roof show
      rates.insert(rates.end(), {rate / 20, rate});
    }
    for (const Point& point : points_) {
      intensities.push_back(point.intensity);
      rates.push_back(point.rate);
    }
    x_ = Axis::around(intensities, left, right);
    y_ = Axis::around(rates, bottom, top);
  }

  std::string draw() && {
    svg_ = formatted(
        R"(<svg viewBox="0 0 {} {}" role="img" aria-label="The roofline of {}" font-size="13" fill="#1f2933">)", width,
        height, name(phase_.phase));
    draw_axes();
    draw_memory_ceiling();
    draw_arithmetic_ceilings();
    draw_points();
    return std::move(svg_) + "</svg>\n";
  }

 private:
  void line(double x1, double y1, double x2, double y2, std::string_view style) {
    svg_ += formatted("<line x1=\"{:.1f}\" y1=\"{:.1f}\" x2=\"{:.1f}\" y2=\"{:.1f}\" {}/>\n", x1, y1, x2, y2, style);
  }

  void text(double x, double y, std::string_view words, std::string_view style, double degrees = 0) {
    svg_ += formatted("<text transform=\"translate({:.1f} {:.1f}) rotate({:.1f})\" {}>{}</text>\n", x, y, degrees,
                      style, escape_markup(words));
  }

  std::string_view color_of(std::string_view arithmetic) const {
    constexpr std::array colors{"#0072b2", "#c4500a", "#00805d", "#a8508a"};  // distinct under color blindness too
    const auto found = std::ranges::find(limits_.arithmetic, arithmetic, &DeviceLimits::Arithmetic::name);
    return colors[(found - limits_.arithmetic.begin()) % std::ssize(colors)];
  }

  void draw_axes() {
    for (const int digit : {1, 2, 5}) {
      const std::string grid = formatted(R"(stroke="{}")", digit == 1 ? "#d9dee3" : "#f1f3f5");
      for (const double value : x_.ticks(digit)) line(x_(value), top, x_(value), bottom, grid);
      for (const double value : y_.ticks(digit)) line(left, y_(value), right, y_(value), grid);
    }
    svg_ += formatted(R"(<path d="M{} {}V{}H{}" fill="none" stroke="#9aa5b1"/>)", left, top, bottom, right);
    constexpr std::string_view centered = R"(text-anchor="middle" fill="#52606d")";
    for (const double value : x_.ticks(1)) text(x_(value), bottom + 18, formatted("{:g}", value), centered);
    for (const double value : y_.ticks(1)) {
      text(left - 8, y_(value) + 4, with_prefix(value, "op/s"), R"(text-anchor="end" fill="#52606d")");
    }
    text((left + right) / 2, bottom + 40, "operations for each byte read or written", centered);
  }

  void draw_memory_ceiling() {
    const double bandwidth = limits_.bytes_per_s;
    const double low = std::max(y_.least, x_.least * bandwidth);  // where the slope enters the plot
    const double high = ceilings_.front().ops_per_s;
    const double x = x_(low / bandwidth);
    const double y = y_(low);
    line(x, y, x_(high / bandwidth), y_(high), R"(stroke="#1f2933" stroke-width="2")");
    const double angle = std::atan2(y_(high) - y, x_(high / bandwidth) - x);
    text(x + 24 * std::cos(angle), y + 24 * std::sin(angle), "memory " + with_prefix(bandwidth, "B/s"),
         R"(dy="-7" font-weight="600")", angle * 180 / std::numbers::pi);
  }

  // Their labels go above the slope, where only a kernel that runs from a cache can be.
  void draw_arithmetic_ceilings() {
    std::vector<double> wanted;
    for (const auto& ceiling : ceilings_) wanted.push_back(y_(ceiling.ops_per_s) - 5);
    const std::vector<double> baselines = spread_apart(wanted, line_height, top, bottom);
    for (size_t i = 0; i < ceilings_.size(); ++i) {
      const auto& [name, rate] = ceilings_[i];
      const double ridge = x_(rate / limits_.bytes_per_s);
      line(left, y_(rate), ridge, y_(rate), formatted(R"(stroke="{}" stroke-dasharray="2 4")", color_of(name)));
      line(ridge, y_(rate), right, y_(rate), formatted(R"(stroke="{}" stroke-width="2")", color_of(name)));
      text(left + 6, baselines[i], formatted("{} {}", name, with_prefix(rate, "op/s")),
           formatted(R"(fill="{}" font-weight="600")", color_of(name)));
    }
  }

  void draw_points() {
    std::vector<double> wanted;
    for (const Point& point : points_) wanted.push_back(y_(point.rate));
    const std::vector<double> label_heights = spread_apart(wanted, line_height, top, bottom);
    for (size_t i = 0; i < points_.size(); ++i) {
      const KernelRow& row = *points_[i].row;
      const double x = x_(points_[i].intensity);
      const double y = wanted[i];
      constexpr std::string_view leader = R"(stroke="#9aa5b1" stroke-width="0.6")";
      line(x, y, right, y, leader);
      line(right, y, label_left - 4, label_heights[i], leader);
      const double radius = 3 + 9 * std::sqrt(row.duration_ms / phase_.step.duration_ms);
      svg_ += formatted(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{:.1f}" fill="{}" fill-opacity="0.7" stroke="#fff">)", x,
                        y, radius, color_of(row.arithmetic));
      svg_ += formatted("<title>{}</title></circle>\n", escape_markup(row.name));
      const bool worst = &row == largest_loss(phase_.kernels);
      const std::string style = formatted(R"(fill="{}" font-weight="{}")", color_of(row.arithmetic), worst ? 700 : 400);
      text(label_left + 38, label_heights[i] + 4, percent(row.fraction_of_limit().value()),
           style + R"( text-anchor="end")");
      text(label_left + 46, label_heights[i] + 4, row.name, style);
    }
  }

  const PhaseProfile& phase_;
  const DeviceLimits& limits_;
  std::vector<DeviceLimits::Arithmetic> ceilings_;  // this and the next from the top down
  std::vector<Point> points_;
  Axis x_{};
  Axis y_{};
  std::string svg_;
};

}  // namespace

std::string roofline_chart(const PhaseProfile& phase, const DeviceLimits& limits) {
  if (limits.arithmetic.empty()) fail(ErrorKind::invalid_argument, "A roofline needs a ceiling of arithmetic.");
  return Chart(phase, limits).draw();
}

std::vector<double> spread_apart(std::vector<double> positions, double gap, double first, double last) {
  for (double& position : positions) {
    position = std::max(position, first);
    first = position + gap;
  }
  for (auto position = positions.rbegin(); position != positions.rend(); ++position) {
    *position = std::min(*position, last);
    last = *position - gap;
  }
  return positions;
}

}  // namespace treadle
