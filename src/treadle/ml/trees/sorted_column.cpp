#include "treadle/ml/trees/sorted_column.h"

#include <cmath>
#include <numeric>

#include "treadle/base/format.h"
#include "treadle/ml/trees/radix_sort.h"

namespace treadle::ml {
namespace {

/// Bits that sort as the values do.
uint64_t ordered_bits(double value) {
  const auto bits = std::bit_cast<uint64_t>(value);
  return bits ^ (static_cast<uint64_t>(std::bit_cast<int64_t>(value) >> 63) | uint64_t{1} << 63);
}

}  // namespace

std::vector<uint32_t> row_numbers(const Matrix& x) {
  constexpr int64_t most_rows = int64_t{1} << 30;
  if (x.rows() > most_rows) {
    fail(ErrorKind::limit, "Trees take at most {} rows, not {}. Fit a sample.", most_rows, x.rows());
  }
  std::vector<uint32_t> rows(x.rows());
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

std::vector<ColumnEntry> sorted_column(const Matrix& x, int64_t column, std::span<const uint32_t> rows) {
  std::vector<ColumnEntry> entries(rows.size());
  x.visit([&, width = x.columns()](const auto* values) {
    for (size_t i = 0; i < rows.size(); ++i) entries[i] = {values[rows[i] * width + column], rows[i]};
  });
  std::erase_if(entries, [](const ColumnEntry& entry) { return std::isnan(entry.value); });

  // The upper 32 bits settle nearly every place, and comparisons settle the rest.
  const auto upper = [](const ColumnEntry& entry) { return ordered_bits(entry.value) >> 32; };
  std::vector<ColumnEntry> spare(entries.size());
  if (radix_sort(entries.data(), spare.data(), entries.size(), 32, upper) != entries.data()) entries.swap(spare);
  for (auto begin = entries.begin(); begin != entries.end();) {
    const auto end =
        std::find_if(begin + 1, entries.end(), [&](const auto& next) { return upper(next) != upper(*begin); });
    if (!std::ranges::is_sorted(begin, end, {}, &ColumnEntry::value)) {
      std::ranges::sort(begin, end, {}, &ColumnEntry::value);
    }
    begin = end;
  }
  return entries;
}

}  // namespace treadle::ml
