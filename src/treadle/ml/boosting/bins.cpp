#include "treadle/ml/boosting/bins.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "treadle/ml/chunks.h"
#include "treadle/ml/trees/sorted_column.h"

namespace treadle::ml {
namespace {

constexpr double largest = std::numeric_limits<double>::max();

std::vector<double> edges_of(const std::vector<ColumnEntry>& sorted, size_t max_bins) {
  std::vector<double> edges;
  const auto gap_before = [&](size_t i) { return threshold_between(sorted[i - 1].value, sorted[i].value); };
  for (size_t i = 1; i < sorted.size() && edges.size() < max_bins; ++i) {
    if (sorted[i].value != sorted[i - 1].value) edges.push_back(gap_before(i));
  }
  if (edges.size() == max_bins) {
    edges.clear();
    for (size_t bin = 1; bin < max_bins; ++bin) {  // NumPy's "averaged_inverted_cdf"
      const size_t place = bin * sorted.size() / max_bins;
      edges.push_back(bin * sorted.size() % max_bins == 0 ? gap_before(place) : sorted[place].value);
    }
  }
  edges.push_back(largest);
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  return edges;
}

/// A binary search of fixed length for several values side by side, without branches.
template <size_t lanes>
std::array<uint32_t, lanes> bins_of(const std::array<double, lanes>& values, const std::array<double, 256>& edges) {
  std::array<uint32_t, lanes> bins{};
  for (uint32_t step = 128; step > 0; step /= 2) {
#pragma GCC unroll 8
    for (size_t i = 0; i < lanes; ++i) bins[i] += step & -uint32_t{values[i] > edges[bins[i] + step - 1]};
  }
  return bins;
}

}  // namespace

BinEdges find_bin_edges(const Matrix& x, std::span<const uint32_t> rows, int max_bins, ThreadPool& pool) {
  BinEdges edges(x.columns());
  pool.for_each(x.columns(), [&](int64_t i) { edges[i] = edges_of(sorted_column(x, i, rows), max_bins); });
  return edges;
}

BinnedRows::BinnedRows(const Matrix& x, std::span<const uint32_t> chosen, const BinEdges& edges, ThreadPool& pool)
    : rows(std::ssize(chosen)),
      stride((x.columns() + word - 1) / word * word),
      by_row(rows * stride),
      by_column(rows * x.columns()) {
  constexpr int64_t lanes = 8;
  const int64_t features = x.columns();
  std::vector<std::array<double, 256>> padded(features);
  for (int64_t feature = 0; feature < features; ++feature) {
    std::fill(std::ranges::copy(edges[feature], padded[feature].begin()).out, padded[feature].end(), largest);
  }
  const auto bin_column = [&](const auto* table, int64_t feature, int64_t begin, int64_t end) {
    const size_t missing = edges[feature].size();
    for (int64_t first = begin; first < end; first += lanes) {
      std::array<double, lanes> values;
      for (int64_t i = 0; i < lanes; ++i) values[i] = table[chosen[std::min(first + i, end - 1)] * features + feature];
      const std::array<uint32_t, lanes> bins = bins_of(values, padded[feature]);
      for (int64_t i = 0; i < std::min(lanes, end - first); ++i) {
        const auto bin = static_cast<uint8_t>(std::isnan(values[i]) ? missing : bins[i]);
        by_row[(first + i) * stride + feature] = by_column[feature * rows + first + i] = bin;
      }
    }
  };
  for_chunks(pool, rows, 512, [&](int64_t begin, int64_t end) {
    for (int64_t feature = 0; feature < features; ++feature) {
      x.visit([&](const auto* table) { bin_column(table, feature, begin, end); });
    }
  });
}

}  // namespace treadle::ml
