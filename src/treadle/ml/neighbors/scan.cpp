#include "treadle/ml/neighbors/scan.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "treadle/ml/chunks.h"
#include "treadle/ml/routines.h"
#include "treadle/ml/statistics.h"

namespace treadle::ml {
namespace {

constexpr int64_t group = PanelScan::group;
constexpr float unbounded = std::numeric_limits<float>::infinity();

/// `nearest` is a heap with the furthest on top. Points come in rising order, so among equals the first stays.
void offer(std::span<sci::Neighbor> nearest, int64_t point, double distance) {
  constexpr auto nearer = [](const sci::Neighbor& a, const sci::Neighbor& b) {
    return a.distance != b.distance ? a.distance < b.distance : a.index < b.index;
  };
  if (!nearer({point, distance}, nearest.front())) return;
  std::ranges::pop_heap(nearest, nearer);
  nearest.back() = {point, distance};
  std::ranges::push_heap(nearest, nearer);
}

}  // namespace

NeighborScan::NeighborScan(std::span<const double> points, int64_t width, sci::Metric metric, ThreadPool& pool)
    : points_(points),
      width_(width),
      count_(std::ssize(points) / width),
      metric_(metric),
      panel_(4 * routines().lanes),
      center_(width),
      panels_(metric == sci::Metric::euclidean ? (count_ + panel_ - 1) / panel_ * (width + 1) * panel_ : 0) {
  if (metric != sci::Metric::euclidean) return;
  // Any center and scale give the same neighbours. Those of a sample make the bounds tight.
  double reach = 1e-100;
  std::vector<double> sample(std::min<int64_t>(count_, 101));
  for (int64_t i = 0; i < width; ++i) {
    for (size_t j = 0; j < sample.size(); ++j) sample[j] = points[j * count_ / sample.size() * width + i];
    center_[i] = quantile_of(sample, 0.5);
    for (const double value : sample) reach = std::max(reach, std::abs(value - center_[i]));
  }
  scale_ = 1 / reach;
  for_chunks(pool, count_, 4096, [&](int64_t begin, int64_t end) {
    for (int64_t point = begin; point < end; ++point) {
      float* column = &panels_[point / panel_ * (width + 1) * panel_ + point % panel_];
      column[width * panel_] = static_cast<float>(shrink(&points[point * width], 1, column, panel_));
    }
  });
}

double NeighborScan::measure(const double* query, int64_t point) const {
  const double* other = &points_[point * width_];
  double distance = 0;
  for (int64_t i = 0; i < width_; ++i) {
    const double gap = std::abs(query[i] - other[i]);
    if (metric_ == sci::Metric::chebyshev) {
      distance = std::max(distance, gap);
    } else {
      distance += metric_ == sci::Metric::euclidean ? gap * gap : gap;
    }
  }
  return distance;
}

// The product's rounding is below (width + 8) 2^-23 of the two squared norms, so taking that off leaves a lower bound.
double NeighborScan::shrink(const double* row, double factor, float* to, int64_t stride) const {
  double squares = 0;
  for (int64_t i = 0; i < width_; ++i) {
    const double value = std::clamp((row[i] - center_[i]) * scale_, -1e15, 1e15);  // nearer, so still a lower bound
    to[i * stride] = static_cast<float>(factor * value);
    squares += value * value;
  }
  return squares * (1 - static_cast<double>(width_ + 8) * 0x1p-23) - 1e-30;
}

void NeighborScan::filter(const double* queries, int64_t rows, std::span<sci::Neighbor> found) const {
  const int64_t wanted = std::ssize(found) / rows;
  const int64_t padded = (rows + group - 1) / group * group;
  std::vector<float> packed(padded * width_);  // [groups, width, group]
  std::vector<double> norms(rows);
  std::vector<float> limits(padded, -unbounded);
  for (int64_t row = 0; row < rows; ++row) {
    norms[row] = shrink(queries + row * width_, -2, &packed[row / group * group * width_ + row % group], group);
    limits[row] = unbounded;
  }
  std::vector<float> bounds(group * panel_);
  const auto examine = [&](int64_t first_row, int64_t first_point) {
    for (int64_t row = first_row; row < std::min(rows, first_row + group); ++row) {
      const std::span<sci::Neighbor> nearest = found.subspan(row * wanted, wanted);
      for (int64_t point = first_point; point < std::min(count_, first_point + panel_); ++point) {
        if (bounds[(row - first_row) * panel_ + point - first_point] > limits[row]) continue;
        offer(nearest, point, measure(queries + row * width_, point));
        const double limit = nearest.front().distance * scale_ * scale_ - norms[row];
        limits[row] = limit < 1e38 ? static_cast<float>(limit) : unbounded;
      }
    }
  };
  for (int64_t point = 0; point < count_; point += panel_) {
    const PanelScan scan{&panels_[point * (width_ + 1)], packed.data(), limits.data(), rows, width_, bounds.data()};
    for (int64_t row = 0; (row = routines().next_near_group(scan, row)) < rows; row += group) examine(row, point);
  }
}

void NeighborScan::nearest(const double* queries, int64_t rows, std::span<sci::Neighbor> found) const {
  const int64_t wanted = std::ssize(found) / rows;
  std::ranges::fill(found, sci::Neighbor{count_, std::numeric_limits<double>::infinity()});
  if (metric_ == sci::Metric::euclidean) {
    filter(queries, rows, found);
  } else {
    for (int64_t point = 0; point < count_; ++point) {
      for (int64_t row = 0; row < rows; ++row) {
        offer(found.subspan(row * wanted, wanted), point, measure(queries + row * width_, point));
      }
    }
  }
  for (int64_t row = 0; row < rows; ++row) {
    std::ranges::sort(found.subspan(row * wanted, wanted), {},
                      [](const sci::Neighbor& neighbor) { return std::pair(neighbor.distance, neighbor.index); });
  }
  if (metric_ != sci::Metric::euclidean) return;
  for (sci::Neighbor& neighbor : found) neighbor.distance = std::sqrt(neighbor.distance);
}

}  // namespace treadle::ml
