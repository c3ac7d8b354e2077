#include "treadle/ml/boosting/histogram.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "treadle/base/thread_pool.h"

namespace treadle::ml {
namespace {

// A task sums at most `most_rows` rows for one slice of the features. So a row's count fits below its curvature, and
// one 16-byte addition updates a bin.
using Packed = int64_t __attribute__((vector_size(16)));
constexpr int count_bits = 16;
constexpr int64_t most_rows = 1 << 15;
constexpr int64_t slice_features = 64;  // one cache line of a row

// Rows are gathered in blocks, and then added for one word of features at a time, whose bins fit the first cache.
constexpr int64_t block = 1024;
constexpr int64_t word = BinnedRows::word;
constexpr int64_t rows_ahead = 24;

// Padded, so that the arrays do not all start in one set of the cache.
using FeatureBins = std::array<Packed, 256 + 4>;
using BlockWords = std::array<uint32_t, block + 16>;

void add_word(const BlockWords& words, const Packed* values, int64_t count, FeatureBins* bins) {
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t codes = words[i];
    const Packed value = values[i];
    bins[0][codes & 255] += value;
    bins[1][(codes >> 8) & 255] += value;
    bins[2][(codes >> 16) & 255] += value;
    bins[3][codes >> 24] += value;
  }
}

}  // namespace

struct HistogramBuilder::Room {
  std::array<FeatureBins, slice_features> bins{};  // zero between tasks
  std::array<BlockWords, slice_features / word> words;
  std::array<Packed, block> values;
};

HistogramBuilder::HistogramBuilder(const BinnedRows& data, const BinEdges& edges, ThreadPool& pool)
    : data_(data),
      pool_(pool),
      starts_{0},
      rooms_(pool.workers()),
      locks_((edges.size() + slice_features - 1) / slice_features) {
  for (const std::vector<double>& feature : edges) starts_.push_back(starts_.back() + std::ssize(feature) + 1);
}

HistogramBuilder::~HistogramBuilder() = default;

void HistogramBuilder::build(std::span<const uint32_t> rows, const Gradient* gradients, Histogram& histogram) {
  histogram.assign(starts_.back(), {});
  const int64_t count = std::ssize(rows);
  const int64_t slices = std::ssize(locks_);
  const int64_t workers = std::clamp<int64_t>(count / block, 1, pool_.workers());
  const int64_t runs = (count + most_rows * workers - 1) / (most_rows * workers) * workers;
  std::atomic<int64_t> next = 0;
  const auto work = [&](int worker) {
    for (int64_t task = next++; task < runs * slices; task = next++) {
      const int64_t begin = task / slices * count / runs;
      const int64_t end = (task / slices + 1) * count / runs;
      add(rows.subspan(begin, end - begin), gradients, task % slices, rooms_[worker], histogram);
    }
  };
  if (runs * slices == 1) return work(0);
  pool_.run(std::ref(work));
}

void HistogramBuilder::add(std::span<const uint32_t> rows, const Gradient* gradients, int64_t slice, Room& room,
                           Histogram& histogram) {
  const int64_t first_feature = slice * slice_features;
  const int64_t features = std::min(slice_features, std::ssize(starts_) - 1 - first_feature);
  const int64_t words = (features + word - 1) / word;
  const int64_t stride = data_.stride;
  const uint8_t* codes = data_.by_row.data() + first_feature;
  const int64_t total = std::ssize(rows);
  for (int64_t first = 0; first < total; first += block) {
    const int64_t count = std::min(block, total - first);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t later = rows[std::min(first + i + rows_ahead, total - 1)];
      __builtin_prefetch(codes + later * stride);
      __builtin_prefetch(codes + later * stride + features - 1);
      __builtin_prefetch(gradients + later);
      const int64_t row = rows[first + i];
      room.values[i] = Packed{gradients[row].slope, int64_t{gradients[row].curvature} << count_bits | 1};
      for (int64_t w = 0; w < words; ++w) std::memcpy(&room.words[w][i], codes + row * stride + w * word, word);
    }
    for (int64_t w = 0; w < words; ++w) add_word(room.words[w], room.values.data(), count, &room.bins[w * word]);
  }
  for (int64_t padding = features; padding < words * word; ++padding) room.bins[padding][0] = Packed{};

  const std::scoped_lock lock(locks_[slice]);
  for (int64_t feature = 0; feature < features; ++feature) {
    GradientSum* sums = &histogram[starts_[first_feature + feature]];
    const int64_t bins = starts_[first_feature + feature + 1] - starts_[first_feature + feature];
    for (int64_t bin = 0; bin < bins; ++bin) {
      const Packed sum = std::exchange(room.bins[feature][bin], Packed{});
      sums[bin] = sums[bin] + GradientSum{sum[0], sum[1] >> count_bits, sum[1] & ((1 << count_bits) - 1)};
    }
  }
}

}  // namespace treadle::ml
