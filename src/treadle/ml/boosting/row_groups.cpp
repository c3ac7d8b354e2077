#include "treadle/ml/boosting/row_groups.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "treadle/ml/chunks.h"

namespace treadle::ml {
namespace {

constexpr int64_t chunk = 8192;

/// Returns how many went left.
int64_t deal(std::span<const uint32_t> rows, const uint8_t* column, const uint8_t* goes_left, uint32_t* left,
             uint32_t* right) {
  int64_t lefts = 0;
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    const uint32_t row = rows[i];
    left[lefts] = right[i - lefts] = row;
    lefts += goes_left[column[row]];
  }
  return lefts;
}

}  // namespace

RowGroups::RowGroups(const BinnedRows& data, ThreadPool& pool)
    : data_(data), pool_(pool), order_(data.rows), left_(data.rows), right_(data.rows) {}

void RowGroups::reset() {
  for_chunks(pool_, data_.rows, 4 * chunk, [&](int64_t begin, int64_t end) {
    std::iota(order_.data() + begin, order_.data() + end, static_cast<uint32_t>(begin));
  });
  nodes_ = {std::span(order_.data(), data_.rows)};
}

void RowGroups::split(uint32_t node, const BinRule& rule) {
  std::array<uint8_t, 256> goes_left{};
  std::fill_n(goes_left.begin(), rule.last_bin + 1, 1);
  goes_left[rule.missing_bin] = rule.missing_left ? 1 : 0;
  const uint8_t* column = data_.by_column.data() + rule.feature * data_.rows;
  const std::span<uint32_t> rows = nodes_[node];
  const auto each_chunk = [&](const auto& work) {
    if (rows.size() <= chunk) return work(0, std::ssize(rows));
    for_chunks(pool_, std::ssize(rows), chunk, std::ref(work));
  };

  std::vector<int64_t> lefts_before(rows.size() / chunk + 2);
  each_chunk([&](int64_t begin, int64_t end) {
    lefts_before[begin / chunk + 1] =
        deal(rows.subspan(begin, end - begin), column, goes_left.data(), left_.data() + begin, right_.data() + begin);
  });
  std::partial_sum(lefts_before.begin(), lefts_before.end(), lefts_before.begin());
  const int64_t middle = lefts_before.back();
  each_chunk([&](int64_t begin, int64_t end) {
    const int64_t before = lefts_before[begin / chunk];
    const int64_t lefts = lefts_before[begin / chunk + 1] - before;
    std::copy_n(left_.data() + begin, lefts, rows.data() + before);
    std::copy_n(right_.data() + begin, end - begin - lefts, rows.data() + middle + begin - before);
  });
  nodes_.insert(nodes_.end(), {rows.first(middle), rows.subspan(middle)});
}

// By ranges of rows rather than by leaves, so that a task's scores stay in its cache.
void RowGroups::add_leaves(const Tree& tree, double* scores) const {
  for_chunks(pool_, data_.rows, 4 * chunk, [&](int64_t begin, int64_t end) {
    for (size_t node = 0; node < nodes_.size(); ++node) {
      if (tree.nodes[node].feature >= 0) continue;
      const double value = tree.values[tree.nodes[node].next];
      const std::span<const uint32_t> rows = nodes_[node];
      for (auto row = std::ranges::lower_bound(rows, begin); row != rows.end() && *row < end; ++row) {
        scores[*row] += value;
      }
    }
  });
}

}  // namespace treadle::ml
