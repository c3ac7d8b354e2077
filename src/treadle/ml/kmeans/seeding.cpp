#include "treadle/ml/kmeans/seeding.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "treadle/ml/chunks.h"
#include "treadle/ml/numpy_random.h"

namespace treadle::ml {
namespace {

int64_t any_row(const Points& points, NumpyRandom& random) {
  return static_cast<int64_t>(random.uniform() * static_cast<double>(points.x.rows()));
}

void append(std::vector<double>& to, const std::vector<double>& values) {
  to.insert(to.end(), values.begin(), values.end());
}

class Seeding {
 public:
  Seeding(const Points& points, ThreadPool& pool)
      : points_(points),
        pool_(pool),
        closest_(points.x.rows(), std::numeric_limits<double>::infinity()),
        owners_(points.x.rows()),
        gainers_(points.x.rows(), 1),
        chunk_totals_((points.x.rows() + kmeans_chunk - 1) / kmeans_chunk) {}

  const std::vector<double>& centers() const { return centers_; }

  /// The row at this share of the running sum of the squared distances.
  int64_t draw(double share) const {
    double left = share * std::accumulate(chunk_totals_.begin(), chunk_totals_.end(), 0.0);
    size_t chunk = 0;
    for (; chunk + 1 < chunk_totals_.size() && left > chunk_totals_[chunk]; ++chunk) left -= chunk_totals_[chunk];
    int64_t row = static_cast<int64_t>(chunk) * kmeans_chunk;
    for (; row + 1 < std::ssize(closest_) && left > closest_[row]; ++row) left -= closest_[row];
    return row;
  }

  /// For each candidate, how much it would take off that sum.
  std::vector<double> try_out(const std::vector<double>& candidates) {
    const int64_t count = std::ssize(candidates) / points_.x.columns();
    const std::vector<double> safe = safe_squares(candidates);
    const Distances distances(points_, candidates);
    return sum_chunks(pool_, points_.x.rows(), kmeans_chunk, count, [&](int64_t begin, int64_t end, auto gains) {
      const auto in_reach = [&](int64_t row) { return closest_[row] > safe[owners_[row]]; };
      const std::vector<int64_t> rows = rows_where(begin, end, in_reach);
      std::fill(gainers_.begin() + begin, gainers_.begin() + end, 0);
      distances.measure(rows, [&](const Distances::Block& block) { add_gains(block, gains); });
    });
  }

  /// `candidate` is its place in the last `try_out`, or 0 for the first center.
  void add(const std::vector<double>& center, int64_t candidate) {
    const auto number = static_cast<int32_t>(centers_.size() / center.size());
    append(centers_, center);
    const Distances distances(points_, center);
    for_chunks(pool_, points_.x.rows(), kmeans_chunk, [&](int64_t begin, int64_t end) {
      const auto gains = [&](int64_t row) { return (gainers_[row] >> candidate & 1) != 0; };
      distances.measure(rows_where(begin, end, gains), [&](const Distances::Block& block) {
        for (size_t i = 0; i < block.rows.size(); ++i) {
          closest_[block.rows[i]] = block.at(i, 0);
          owners_[block.rows[i]] = number;
        }
      });
      chunk_totals_[begin / kmeans_chunk] = std::reduce(closest_.begin() + begin, closest_.begin() + end);
    });
  }

 private:
  /// For each center: a row within this squared distance of it, half the way to any candidate, stays with it.
  std::vector<double> safe_squares(const std::vector<double>& candidates) const {
    const int64_t columns = points_.x.columns();
    std::vector<double> safe(centers_.size() / columns, std::numeric_limits<double>::infinity());
    for (int64_t center = 0; center < std::ssize(safe); ++center) {
      for (size_t first = 0; first < candidates.size(); first += columns) {
        const double apart = squared_distance(&centers_[center * columns], &candidates[first], columns);
        safe[center] = std::min(safe[center], apart / 4);
      }
    }
    return safe;
  }

  void add_gains(const Distances::Block& block, std::span<double> gains) {
    for (size_t i = 0; i < block.rows.size(); ++i) {
      const double* rests = block.rests + i * block.step;
      const double bar = closest_[block.rows[i]] - block.squares[i];
      uint32_t nearer = 0;
      for (size_t candidate = 0; candidate < gains.size(); ++candidate) {
        const double gain = bar - rests[candidate];
        gains[candidate] += (gain + std::abs(gain)) / 2;  // the positive part, without a branch
        nearer |= static_cast<uint32_t>(gain > 0) << candidate;
      }
      gainers_[block.rows[i]] = nearer;
    }
  }

  const Points& points_;
  ThreadPool& pool_;
  std::vector<double> centers_;
  std::vector<double> closest_;  // each row's squared distance to its owner, the nearest center
  std::vector<int32_t> owners_;
  std::vector<uint32_t> gainers_;  // for each row, a bit for each candidate that is nearer
  std::vector<double> chunk_totals_;
};

}  // namespace

std::vector<double> random_centers(const Points& points, int clusters, NumpyRandom& random) {
  std::vector<double> centers;
  for (std::set<int64_t> taken; std::ssize(taken) < clusters;) {
    if (const int64_t row = any_row(points, random); taken.insert(row).second) append(centers, points.row(row));
  }
  return centers;
}

std::vector<double> plus_plus_centers(const Points& points, int clusters, NumpyRandom& random, ThreadPool& pool) {
  Seeding seeding(points, pool);
  seeding.add(points.row(any_row(points, random)), 0);
  std::vector<int64_t> rows(2 + static_cast<int>(std::log(clusters)));
  for (int center = 1; center < clusters; ++center) {
    std::vector<double> candidates;
    for (int64_t& row : rows) {
      row = seeding.draw(random.uniform());
      append(candidates, points.row(row));
    }
    const std::vector<double> gains = seeding.try_out(candidates);
    const int64_t best = std::ranges::max_element(gains) - gains.begin();
    seeding.add(points.row(rows[best]), best);
  }
  return seeding.centers();
}

}  // namespace treadle::ml
