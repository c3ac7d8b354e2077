#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/train/history.h"

namespace treadle::train {
namespace {

// In pixels.
constexpr int width = 800;
constexpr int height = 440;
constexpr double left = 76;
constexpr double right = 768;
constexpr double top = 52;
constexpr double bottom = 384;
constexpr size_t most_points = 400;
constexpr std::string_view training_colour = "#2563b0";
constexpr std::string_view held_out_colour = "#c2570c";

struct Point {
  double step;
  double loss;
};

/// From 0 to a round number, in at most six parts of 1, 2 or 5 times a power of ten.
struct Axis {
  double part;
  int parts;

  Axis(double most, double least_part) {
    const double wanted = std::max(most / 6, least_part);
    const double power = std::pow(10, std::floor(std::log10(wanted)));
    part = power * (wanted <= power ? 1 : wanted <= 2 * power ? 2 : wanted <= 5 * power ? 5 : 10);
    parts = std::max(1, static_cast<int>(std::ceil(most / part)));
  }

  double place(double value, double from, double to) const { return from + (to - from) * value / (part * parts); }
};

/// Each is the mean of `span` steps.
std::vector<Point> training_points(const std::vector<StepMetrics>& steps, size_t span) {
  std::vector<Point> points;
  for (size_t first = 0; first < steps.size(); first += span) {
    const size_t count = std::min(span, steps.size() - first);
    Point& mean = points.emplace_back(Point{0, 0});
    for (size_t i = first; i < first + count; ++i) {
      mean.step += static_cast<double>(steps[i].step) / static_cast<double>(count);
      mean.loss += steps[i].loss / static_cast<double>(count);
    }
  }
  return points;
}

std::string label(double x, double y, std::string_view anchor, std::string_view text,
                  std::string_view colour = "#444") {
  return formatted("<text x='{:.1f}' y='{:.1f}' text-anchor='{}' fill='{}'>{}</text>\n", x, y, anchor, colour, text);
}

std::string grid(const Axis& steps, const Axis& losses) {
  std::string svg;
  for (int i = 0; i <= losses.parts; ++i) {
    const double y = losses.place(i * losses.part, bottom, top);
    svg += formatted("<path d='M{} {:.1f}H{}' stroke='{}'/>\n", left, y, right, i == 0 ? "#888" : "#e4e4e4");
    svg += label(left - 8, y + 5, "end", formatted("{:g}", i * losses.part));
  }
  for (int i = 0; i <= steps.parts; ++i) {
    const double x = steps.place(i * steps.part, left, right);
    svg += formatted("<path d='M{:.1f} {}v5' stroke='#888'/>\n", x, bottom);
    svg += label(x, bottom + 21, "middle", with_commas(std::llround(i * steps.part)));
  }
  return svg + label((left + right) / 2, height - 12, "middle", "step") + "<g transform='rotate(-90)'>" +
         label(-(top + bottom) / 2, 22, "middle", "loss (nats for each token)") + "</g>\n";
}

std::string curve(const std::vector<Point>& points, const Axis& steps, const Axis& losses, std::string_view colour,
                  bool dotted) {
  std::string corners;
  std::string dots;
  for (const Point& point : points) {
    const double x = steps.place(point.step, left, right);
    const double y = losses.place(point.loss, bottom, top);
    corners += formatted("{:.1f},{:.1f} ", x, y);
    if (dotted) dots += formatted("<circle cx='{:.1f}' cy='{:.1f}' r='3.5' fill='{}'/>\n", x, y, colour);
  }
  return formatted("<polyline points='{}' fill='none' stroke='{}' stroke-width='1.6' stroke-linejoin='round'/>\n{}",
                   corners, colour, dots);
}

}  // namespace

std::string loss_chart(const History& history) {
  const size_t span = history.steps.size() / most_points + 1;
  const std::vector<Point> training = training_points(history.steps, span);
  std::vector<Point> held_out;
  for (const HeldOutLoss& each : history.held_out) held_out.push_back({static_cast<double>(each.step), each.loss});
  double highest = 0;
  for (const Point& point : training) highest = std::max(highest, point.loss);
  for (const Point& point : held_out) highest = std::max(highest, point.loss);
  const Axis steps(static_cast<double>(history.steps.size()), 1);
  const Axis losses(highest, 1e-6);

  std::string svg = formatted(
      "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {0} {1}' width='{0}' height='{1}' font-family='sans-serif' "
      "font-size='14'>\n<title>Loss</title>\n<rect width='{0}' height='{1}' fill='#fff'/>\n",
      width, height);
  svg += grid(steps, losses);
  if (!training.empty()) {
    const std::string means = span == 1 ? "" : formatted(", in means of {} steps", with_commas(span));
    svg += curve(training, steps, losses, training_colour, training.size() == 1);
    svg += label(left, 30, "start", formatted("\u2501 training{}: last {:.4g}", means, training.back().loss),
                 training_colour);
  }
  if (!held_out.empty()) {
    svg += curve(held_out, steps, losses, held_out_colour, held_out.size() <= 100);
    svg += label(right, 30, "end", formatted("\u25CF held out: last {:.4g}", held_out.back().loss), held_out_colour);
  }
  return svg + "</svg>\n";
}

}  // namespace treadle::train
