#include "treadle/ml/kmeans/distances.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

namespace treadle::ml {
namespace {

constexpr size_t most_block_rows = 96;

Factor factor_for(std::span<const double> centers, size_t columns) {
  std::vector<double> weights(centers.size());
  std::vector<double> squares(centers.size() / columns);
  for (size_t i = 0; i < centers.size(); ++i) {
    weights[i] = -2 * centers[i];
    squares[i / columns] += centers[i] * centers[i];
  }
  return {weights, squares, std::numeric_limits<double>::infinity(), true};
}

}  // namespace

std::vector<double> Points::row(int64_t index) const {
  std::vector<double> values(x.columns());
  for (int64_t column = 0; column < x.columns(); ++column) values[column] = x.at(index, column) - origin[column];
  return values;
}

double squared_distance(const double* a, const double* b, int64_t columns) {
  double sum = 0;
  for (int64_t j = 0; j < columns; ++j) sum += (a[j] - b[j]) * (a[j] - b[j]);
  return sum;
}

Distances::Distances(const Points& points, std::span<const double> centers)
    : points_(points), factor_(factor_for(centers, points.x.columns())) {}

void Distances::measure(std::span<const int64_t> rows, const std::function<void(const Block&)>& work) const {
  const Matrix& x = points_.x;
  const size_t most = std::min(rows.size(), x.columns() + factor_.step() <= 64 ? most_block_rows : most_block_rows / 2);
  const auto scratch = std::make_unique_for_overwrite<double[]>(most * (x.columns() + factor_.step() + 1) + 8);
  double* values = on_cache_line(scratch.get());
  double* rests = values + most * x.columns();
  double* squares = rests + most * factor_.step();
  for (size_t first = 0; first < rows.size(); first += most) {
    const std::span<const int64_t> chosen = rows.subspan(first, std::min(most, rows.size() - first));
    routines().gather({.x = x.tensor().host_data(),
                       .single = x.dtype() == DType::f32,
                       .columns = x.columns(),
                       .chosen = chosen.data(),
                       .rows = std::ssize(chosen),
                       .known = std::ssize(rows) - static_cast<int64_t>(first),
                       .shift = points_.origin.data(),
                       .to = values,
                       .squares = squares});
    // Where most rows are chosen, the next ones can come from memory during the arithmetic.
    const bool dense = chosen.back() - chosen.front() < 2 * std::ssize(chosen);
    factor_.apply(values, std::ssize(chosen), rests, dense ? row_address(x, chosen.back() + 1) : nullptr);
    work({chosen, values, squares, rests, factor_.step()});
  }
}

void Distances::find_nearest(std::span<const int64_t> rows,
                             const std::function<void(const Block&, const SmallestTwo*)>& work) const {
  measure(rows, [&](const Block& block) {
    std::array<SmallestTwo, most_block_rows> nearest;
    routines().smallest_two(block.rests, std::ssize(block.rows), block.step, nearest.data());
    for (size_t i = 0; i < block.rows.size(); ++i) {
      nearest[i].first = Block::positive(nearest[i].first + block.squares[i]);
      nearest[i].second = Block::positive(nearest[i].second + block.squares[i]);
    }
    work(block, nearest.data());
  });
}

std::vector<int64_t> rows_between(int64_t begin, int64_t end) {
  std::vector<int64_t> rows(end - begin);
  std::iota(rows.begin(), rows.end(), begin);
  return rows;
}

}  // namespace treadle::ml
