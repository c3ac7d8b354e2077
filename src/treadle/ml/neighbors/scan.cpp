#include "treadle/ml/neighbors/scan.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "treadle/ml/chunks.h"
#include "treadle/ml/statistics.h"
#include "treadle/ml/wide.h"

namespace treadle::ml {
namespace {

using wide::Floats;

// Twelve sums, two vectors of points and a query fill AVX2's registers.
constexpr int64_t panel = 16;
constexpr int64_t group = 6;
constexpr float unbounded = std::numeric_limits<float>::infinity();

using Tile = std::array<std::array<float, panel>, group>;

/// Computes |x|² - 2 q·x for a panel's points and a group's queries, [width, group], which hold -2 q. Returns whether
/// any is within its query's limit, and only then writes `tile`.
[[gnu::always_inline]] inline bool any_within(const float* points, const float* queries, int64_t width,
                                              const float* limits, Tile& tile) {
  Floats low[group];
  Floats high[group];
#pragma GCC unroll 6
  for (int64_t q = 0; q < group; ++q) {
    low[q] = wide::load<Floats>(points + width * panel);
    high[q] = wide::load<Floats>(points + width * panel + 8);
  }
  for (int64_t i = 0; i < width; ++i) {
    const auto first = wide::load<Floats>(points + i * panel);
    const auto second = wide::load<Floats>(points + i * panel + 8);
#pragma GCC unroll 6
    for (int64_t q = 0; q < group; ++q) {
      low[q] += first * queries[i * group + q];
      high[q] += second * queries[i * group + q];
    }
  }
  wide::Ints beyond = ~wide::Ints{};
#pragma GCC unroll 6
  for (int64_t q = 0; q < group; ++q) beyond &= (low[q] > limits[q]) & (high[q] > limits[q]);
  const auto lanes = reinterpret_cast<wide::Longs>(beyond);
  if ((lanes[0] & lanes[1] & lanes[2] & lanes[3]) == -1) return false;
#pragma GCC unroll 6
  for (int64_t q = 0; q < group; ++q) {
    wide::store(tile[q].data(), low[q]);
    wide::store(tile[q].data() + 8, high[q]);
  }
  return true;
}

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
      centre_(width),
      panels_(metric == sci::Metric::euclidean ? (count_ + panel - 1) / panel * (width + 1) * panel : 0) {
  if (metric != sci::Metric::euclidean) return;
  // Any centre and scale give the same neighbours. Those of a sample make the bounds tight.
  double reach = 1e-100;
  std::vector<double> sample(std::min<int64_t>(count_, 101));
  for (int64_t i = 0; i < width; ++i) {
    for (size_t j = 0; j < sample.size(); ++j) sample[j] = points[j * count_ / sample.size() * width + i];
    centre_[i] = quantile_of(sample, 0.5);
    for (const double value : sample) reach = std::max(reach, std::abs(value - centre_[i]));
  }
  scale_ = 1 / reach;
  for_chunks(pool, count_, 4096, [&](int64_t begin, int64_t end) {
    for (int64_t point = begin; point < end; ++point) {
      float* column = &panels_[point / panel * (width + 1) * panel + point % panel];
      column[width * panel] = static_cast<float>(shrink(&points[point * width], 1, column, panel));
    }
  });
}

// Out of line, so that every instruction set rounds it alike although this file may fuse multiplications.
[[gnu::noinline]] double NeighborScan::measure(const double* query, int64_t point) const {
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
    const double value = std::clamp((row[i] - centre_[i]) * scale_, -1e15, 1e15);  // nearer, so still a lower bound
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
  Tile tile;
  const auto examine = [&](int64_t first_row, int64_t first_point) {
    for (int64_t row = first_row; row < std::min(rows, first_row + group); ++row) {
      const std::span<sci::Neighbor> nearest = found.subspan(row * wanted, wanted);
      for (int64_t point = first_point; point < std::min(count_, first_point + panel); ++point) {
        if (tile[row - first_row][point - first_point] > limits[row]) continue;
        offer(nearest, point, measure(queries + row * width_, point));
        const double limit = nearest.front().distance * scale_ * scale_ - norms[row];
        limits[row] = limit < 1e38 ? static_cast<float>(limit) : unbounded;
      }
    }
  };
  wide::run([&] {
    for (int64_t point = 0; point < count_; point += panel) {
      const float* points = &panels_[point * (width_ + 1)];
      for (int64_t row = 0; row < rows; row += group) {
        if (any_within(points, &packed[row * width_], width_, &limits[row], tile)) examine(row, point);
      }
    }
  });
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
