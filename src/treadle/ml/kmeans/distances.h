#pragma once

#include <span>
#include <vector>

#include "treadle/ml/factor.h"
#include "treadle/ml/routines.h"

namespace treadle::ml {

inline constexpr int64_t kmeans_chunk = 2048;

/// A table's rows, seen from a point among them: distances from dot products lose digits far from the origin.
struct Points {
  const Matrix& x;
  std::span<const double> origin;

  /// [columns]: a row less the origin.
  std::vector<double> row(int64_t index) const;
};

double squared_distance(const double* a, const double* b, int64_t columns);

/// Squared distances from chosen rows to some centers, as |x|² - 2 x·c + |c|².
class Distances {
 public:
  struct Block {
    std::span<const int64_t> rows;
    const double* values;   // [rows, columns], less the origin
    const double* squares;  // [rows]: |x|²
    const double* rests;    // [rows, step]: the other two terms
    int64_t step;

    double at(size_t row, int64_t center) const { return positive(squares[row] + rests[row * step + center]); }
    static double positive(double square) { return square > 0 ? square : 0; }
  };

  /// `centers` is [count, columns], less the origin.
  Distances(const Points& points, std::span<const double> centers);

  /// Calls `work` with a few of the rows at a time, in order.
  void measure(std::span<const int64_t> rows, const std::function<void(const Block&)>& work) const;
  /// Likewise, with the squared distances to each row's two nearest centers.
  void find_nearest(std::span<const int64_t> rows,
                    const std::function<void(const Block&, const SmallestTwo* nearest)>& work) const;

 private:
  Points points_;
  Factor factor_;
};

/// Those of the numbers from `begin` to below `end` that pass, found without a branch.
template <class Test>
std::vector<int64_t> rows_where(int64_t begin, int64_t end, const Test& test) {
  std::vector<int64_t> rows(end - begin);
  size_t count = 0;
  for (int64_t row = begin; row < end; ++row) {
    rows[count] = row;
    count += test(row);
  }
  rows.resize(count);
  return rows;
}

std::vector<int64_t> rows_between(int64_t begin, int64_t end);

}  // namespace treadle::ml
