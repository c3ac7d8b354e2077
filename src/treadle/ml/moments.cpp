// Sums are taken around a value near the mean, so that data far from 0 loses no digits.
#include "treadle/ml/moments.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "treadle/ml/chunks.h"
#include "treadle/ml/factor.h"
#include "treadle/ml/routines.h"
#include "treadle/ml/statistics.h"

namespace treadle::ml {
namespace {

/// [groups, columns]; NaN where there is none.
std::vector<double> first_values(const Matrix& x, std::span<const int32_t> groups, int64_t count) {
  std::vector<double> firsts(count * x.columns(), std::numeric_limits<double>::quiet_NaN());
  std::vector<int64_t> lacking(count, x.columns());
  for (int64_t row = 0, open = count; row < x.rows() && open > 0; ++row) {
    const int64_t group = groups.empty() ? 0 : groups[row];
    for (int64_t column = 0; lacking[group] > 0 && column < x.columns(); ++column) {
      double& first = firsts[group * x.columns() + column];
      if (!std::isnan(first)) continue;
      first = x.at(row, column);
      if (!std::isnan(first) && --lacking[group] == 0) --open;
    }
  }
  return firsts;
}

/// The means of a few evenly spaced rows, as [step].
template <class T>
std::vector<T> rough_means(const Matrix& x, std::span<const double> y, int64_t step) {
  std::vector<double> sample(std::min<int64_t>(x.rows(), 64));
  std::vector<T> means(step);
  for (int64_t column = 0; column < x.columns() + (y.empty() ? 0 : 1); ++column) {
    for (int64_t i = 0; i < std::ssize(sample); ++i) {
      const int64_t row = i * x.rows() / std::ssize(sample);
      sample[i] = column < x.columns() ? x.at(row, column) : y[row];
    }
    means[column] = static_cast<T>(mean_of(sample));
  }
  return means;
}

template <class T>
Scatter scatter_in(const Matrix& x, std::span<const double> y, ThreadPool& pool, void (*add)(const GramRows<T>&)) {
  using Rows = GramRows<T>;
  const int64_t width = x.columns() + (y.empty() ? 0 : 1);
  const int64_t step = (width + Rows::step_multiple - 1) / Rows::step_multiple * Rows::step_multiple;
  const std::vector<T> shift = rough_means<T>(x, y, step);
  const auto add_chunk = [&](int64_t begin, int64_t end, std::span<double> sums) {
    thread_local std::vector<T> scratch;
    scratch.resize(std::max<size_t>(scratch.size(), Rows::most_rows * step + 16));
    std::vector<double> buffer;
    for (int64_t first = begin; first < end; first += Rows::most_rows) {
      Rows rows{.y = y.empty() ? nullptr : y.data() + first,
                .rows = std::min(Rows::most_rows, end - first),
                .columns = x.columns(),
                .shift = shift.data(),
                .step = step,
                .scratch = on_cache_line(scratch.data()),
                .products = sums.data(),
                .sums = sums.data() + step * step};
      if constexpr (std::is_same_v<T, float>) {
        rows.x = x.data<float>() + first * x.columns();
      } else {
        rows.x = x.read_rows(first, first + rows.rows, buffer);
      }
      add(rows);
    }
  };
  const std::vector<double> sums = sum_chunks(pool, x.rows(), 1024, step * (step + 1), add_chunk);
  const double* totals = sums.data() + step * step;
  const auto count = static_cast<double>(x.rows());
  Scatter scatter{.width = width, .products = std::vector<double>(width * width)};
  for (int64_t i = 0; i < width; ++i) {
    scatter.means.push_back(shift[i] + totals[i] / count);
    for (int64_t j = i; j < width; ++j) {
      const double product = sums[i * step + j] - totals[i] / count * totals[j];
      scatter.products[i * width + j] = scatter.products[j * width + i] = i == j ? std::max(product, 0.0) : product;
    }
  }
  return scatter;
}

}  // namespace

Moments column_moments(const Matrix& x, ThreadPool& pool, std::string_view owner, std::span<const int32_t> groups,
                       int64_t count) {
  const int64_t columns = x.columns();
  const std::vector<double> shifts = first_values(x, groups, count);
  const std::vector<double> sums =
      sum_chunks(pool, x.rows(), 1024, count * 3 * columns, [&](int64_t begin, int64_t end, std::span<double> partial) {
        for_blocks(x, begin, end, [&](const double* block, int64_t first, int64_t rows) {
          routines().add_moments(
              {block, groups.empty() ? nullptr : groups.data() + first, rows, columns, shifts.data(), partial.data()});
        });
      });
  require_finite(sums, owner);
  Moments moments;
  for (int64_t i = 0; i < count * columns; ++i) {
    const double* own = sums.data() + i / columns * 3 * columns + i % columns;
    const double divisor = std::max(own[0], 1.0);
    const double offset = own[columns] / divisor;
    moments.counts.push_back(own[0]);
    moments.means.push_back(own[0] > 0 ? shifts[i] + offset : 0);
    moments.variances.push_back(std::max(own[2 * columns] / divisor - offset * offset, 0.0));
  }
  return moments;
}

Scatter scatter_of(const Matrix& x, std::span<const double> y, DType precision, ThreadPool& pool,
                   std::string_view owner) {
  Scatter scatter = precision == DType::f32 ? scatter_in(x, y, pool, routines().add_float_gram)
                                            : scatter_in(x, y, pool, routines().add_double_gram);
  require_finite(scatter.products, owner);
  return scatter;
}

}  // namespace treadle::ml
