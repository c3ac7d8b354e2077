#include "treadle/ml/preprocessing/columns.h"

#include <array>
#include <limits>
#include <mutex>
#include <numeric>
#include <optional>

#include "treadle/ml/statistics.h"

namespace treadle::ml {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// One column's values, by where they lie against two bounds. Only those strictly between are kept, so a value that
/// fills half of the column costs nothing.
struct Bracket {
  double low = -infinity;
  double high = infinity;
  int64_t below_low = 0;
  int64_t up_to_low = 0;
  int64_t up_to_high = 0;
  int64_t count = 0;
  std::vector<double> between;

  /// At most 256 values, `step` apart. There is no branch to mispredict.
  void add(const double* values, int64_t rows, int64_t step) {
    std::array<double, 256> kept;
    Bracket part{low, high};
    size_t size = 0;
    for (const double* end = values + rows * step; values != end; values += step) {
      const double value = *values;
      part.below_low += value < part.low;
      part.up_to_low += value <= part.low;
      part.up_to_high += value <= part.high;
      part.count += !std::isnan(value);
      kept[size] = value;
      size += static_cast<size_t>(value > part.low) & static_cast<size_t>(value < part.high);
    }
    merge(part);
    between.insert(between.end(), kept.begin(), kept.begin() + size);
  }

  void merge(const Bracket& other) {
    below_low += other.below_low;
    up_to_low += other.up_to_low;
    up_to_high += other.up_to_high;
    count += other.count;
    between.insert(between.end(), other.between.begin(), other.between.end());
  }

  /// The value with this place in the sorted column, unless it lies outside.
  std::optional<double> ranked(int64_t rank) {
    if (rank < below_low || rank >= up_to_high) return std::nullopt;
    if (rank < up_to_low) return low;
    if (rank - up_to_low >= std::ssize(between)) return high;
    std::nth_element(between.begin(), between.begin() + (rank - up_to_low), between.end());
    return between[rank - up_to_low];
  }

  std::optional<double> quantile(double fraction) {
    const double position = fraction * static_cast<double>(count - 1);
    const std::optional<double> first = ranked(static_cast<int64_t>(std::floor(position)));
    const std::optional<double> second = ranked(static_cast<int64_t>(std::ceil(position)));
    if (!first || !second) return std::nullopt;
    return std::lerp(*first, *second, position - std::floor(position));
  }
};

/// Bounds from a sample of the rows, at least four standard errors to each side of the quantile.
std::vector<Bracket> guess_brackets(const Matrix& x, double fraction, ThreadPool& pool) {
  const auto rows = static_cast<double>(x.rows());
  std::vector<int64_t> chosen(static_cast<size_t>(std::pow(rows, 2.0 / 3)));
  for (size_t i = 0; i < chosen.size(); ++i) {  // steps of the golden ratio fall in with no period of the rows
    chosen[i] = static_cast<int64_t>(std::fmod(static_cast<double>(i) * 0.6180339887498949, 1) * rows);
  }
  std::vector<Bracket> brackets(x.columns());
  for_columns(Matrix(take_rows(x.tensor(), chosen)), pool, [&](int64_t column, std::vector<double>& values) {
    const double margin = 2 / std::sqrt(static_cast<double>(values.size()));
    if (fraction - margin > 0) brackets[column].low = quantile_of(values, fraction - margin);
    if (fraction + margin < 1) brackets[column].high = quantile_of(values, fraction + margin);
  });
  return brackets;
}

}  // namespace

void for_columns(const Matrix& x, std::span<const int64_t> columns, ThreadPool& pool, const ColumnWork& work) {
  constexpr int64_t together = 4;  // neighbours share a cache line, so they are gathered in one pass
  for_chunks(pool, std::ssize(columns), together, [&](int64_t begin, int64_t end) {
    std::vector<std::vector<double>> gathered(end - begin);
    for (std::vector<double>& values : gathered) values.reserve(x.rows());
    x.visit([&](const auto* row) {
      for (const auto* last = row + x.rows() * x.columns(); row != last; row += x.columns()) {
        for (int64_t i = begin; i < end; ++i) {
          if (!std::isnan(row[columns[i]])) gathered[i - begin].push_back(row[columns[i]]);
        }
      }
    });
    for (int64_t i = begin; i < end; ++i) work(columns[i], gathered[i - begin]);
  });
}

void for_columns(const Matrix& x, ThreadPool& pool, const ColumnWork& work) {
  std::vector<int64_t> all(x.columns());
  std::iota(all.begin(), all.end(), 0);
  for_columns(x, all, pool, work);
}

ColumnQuantiles column_quantiles(const Matrix& x, double fraction, ThreadPool& pool) {
  const std::vector<Bracket> blank = guess_brackets(x, fraction, pool);
  std::vector<Bracket> brackets = blank;
  std::mutex merging;  // in any order, which changes no quantile
  for_chunks(pool, x.rows(), 7680, [&](int64_t begin, int64_t end) {
    std::vector<Bracket> parts = blank;
    for_blocks(x, begin, end, [&](const double* block, int64_t /*first*/, int64_t rows) {
      for (int64_t column = 0; column < x.columns(); ++column) {
        for (int64_t i = 0; i < rows; i += 8) __builtin_prefetch(block + (x.columns() + column) * rows + i);
        parts[column].add(block + column, rows, x.columns());
      }
    });
    const std::scoped_lock lock(merging);
    for (int64_t column = 0; column < x.columns(); ++column) brackets[column].merge(parts[column]);
  });
  ColumnQuantiles result{std::vector<double>(x.columns()), std::vector<double>(x.columns())};
  pool.for_each(x.columns(), [&](int64_t column) {
    Bracket& bracket = brackets[column];
    result.counts[column] = static_cast<double>(bracket.count);
    if (bracket.count == 0) return;
    std::optional<double> value = bracket.quantile(fraction);
    if (!value) {  // the sample misled
      std::vector<double> values = x.column(column);
      std::erase_if(values, [](double each) { return std::isnan(each); });
      value = quantile_of(values, fraction);
    }
    result.values[column] = *value + 0.0;  // -0 becomes 0, since the order of merging could choose between them
  });
  return result;
}

}  // namespace treadle::ml
