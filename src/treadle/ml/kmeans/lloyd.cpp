#include "treadle/ml/kmeans/lloyd.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "treadle/ml/chunks.h"

namespace treadle::ml {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

class Lloyd {
 public:
  Lloyd(const Points& points, std::vector<double> centers, ThreadPool& pool)
      : points_(points),
        pool_(pool),
        columns_(points.x.columns()),
        clusters_(std::ssize(centers) / columns_),
        centers_(std::move(centers)),
        sums_((clusters_ + 1) * (columns_ + 1)),
        drifts_(clusters_ + 1),
        labels_(points.x.rows(), static_cast<int32_t>(clusters_)),
        slacks_(points.x.rows(), -infinity) {}

  const std::vector<double>& centers() const { return centers_; }

  /// Gives each row to its nearest center, and says whether any row moved.
  bool assign() {
    const Distances distances(points_, centers_);
    const std::vector<double> changes = sum_chunks(
        pool_, points_.x.rows(), kmeans_chunk, std::ssize(sums_) + 1, [&](int64_t begin, int64_t end, auto partial) {
          const auto in_doubt = [&](int64_t row) { return slacks_[row] <= drifts_[labels_[row]]; };
          distances.find_nearest(rows_where(begin, end, in_doubt),
                                 [&](const auto& block, const SmallestTwo* nearest) { take(block, nearest, partial); });
        });
    for (size_t i = 0; i < sums_.size(); ++i) sums_[i] += changes[i];
    return changes.back() > 0;
  }

  /// Gives each empty cluster one of the rows that are farthest from their centers.
  void fill_empty_clusters() {
    if (empty_clusters() == 0) return;
    std::vector<double> squares(points_.x.rows());
    for_chunks(pool_, points_.x.rows(), kmeans_chunk, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        squares[row] = squared_distance(points_.row(row).data(), center(labels_[row]), columns_);
      }
    });
    for (int32_t cluster = 0; cluster < clusters_; ++cluster) {
      while (size(cluster) == 0) {
        const int64_t row = std::ranges::max_element(squares) - squares.begin();
        const std::vector<double> values = points_.row(row);
        // What remains is the rounding of a mean of equal rows.
        if (squares[row] <= 1e-20 * std::inner_product(values.begin(), values.end(), values.begin(), 0.0)) return;
        squares[row] = 0;
        if (size(labels_[row]) == 1) continue;
        move(values.data(), labels_[row], cluster, sums_);
        slacks_[row] = -infinity;
      }
    }
  }

  /// To the means of their rows. Returns the sum of the squared movements.
  double move_centers() {
    std::vector<double> moves(clusters_);
    std::vector<double> mean(columns_);
    double total = 0;
    for (int64_t cluster = 0; cluster < clusters_; ++cluster) {
      if (size(cluster) == 0) continue;
      for (int64_t j = 0; j < columns_; ++j) mean[j] = sums_[cluster * (columns_ + 1) + j] / size(cluster);
      const double square = squared_distance(mean.data(), center(cluster), columns_);
      std::ranges::copy(mean, centers_.begin() + cluster * columns_);
      moves[cluster] = std::sqrt(square);
      total += square;
    }
    const int64_t farthest = std::ranges::max_element(moves) - moves.begin();
    const double longest = std::exchange(moves[farthest], 0);
    for (int64_t cluster = 0; cluster < clusters_; ++cluster) {
      drifts_[cluster] += longest + (cluster == farthest ? std::ranges::max(moves) : moves[cluster]);
    }
    return total;
  }

  int64_t empty_clusters() const {
    int64_t count = 0;
    for (int64_t cluster = 0; cluster < clusters_; ++cluster) count += size(cluster) == 0 ? 1 : 0;
    return count;
  }

 private:
  const double* center(int64_t cluster) const { return &centers_[cluster * columns_]; }
  double size(int64_t cluster) const { return sums_[cluster * (columns_ + 1) + columns_]; }

  void move(const double* values, int32_t& label, int32_t cluster, std::span<double> sums) const {
    double* from = &sums[label * (columns_ + 1)];
    double* to = &sums[cluster * (columns_ + 1)];
    for (int64_t j = 0; j < columns_; ++j) from[j] -= values[j];
    for (int64_t j = 0; j < columns_; ++j) to[j] += values[j];
    --from[columns_];
    ++to[columns_];
    label = cluster;
  }

  /// `changes` is like `sums_`, and then counts the rows that moved.
  void take(const Distances::Block& block, const SmallestTwo* nearest, std::span<double> changes) {
    for (size_t i = 0; i < block.rows.size(); ++i) {
      const int64_t row = block.rows[i];
      slacks_[row] = std::sqrt(nearest[i].second) - std::sqrt(nearest[i].first) + drifts_[nearest[i].place];
      if (labels_[row] == nearest[i].place) continue;
      move(block.values + i * columns_, labels_[row], nearest[i].place, changes);
      ++changes.back();
    }
  }

  const Points& points_;
  ThreadPool& pool_;
  int64_t columns_;
  int64_t clusters_;  // one more, without a center, holds all rows at first
  std::vector<double> centers_;
  std::vector<double> sums_;  // for each cluster, the sum of its rows and their count
  // A row's lead of its center over the next shrinks in a step by at most that center's move and the longest other.
  // `drifts_` adds those up for each cluster, and a row's slack is the drift at which its lead may be gone.
  std::vector<double> drifts_;
  std::vector<int32_t> labels_;
  std::vector<double> slacks_;
};

}  // namespace

Clustering lloyd(const Points& points, std::vector<double> centers, int max_iterations, double tolerance,
                 ThreadPool& pool) {
  Lloyd state(points, std::move(centers), pool);
  Clustering result;
  while (!result.converged && result.iterations < max_iterations) {
    ++result.iterations;
    const bool changed = state.assign();
    state.fill_empty_clusters();
    result.converged = state.move_centers() <= tolerance || !changed;
  }
  result.centers = state.centers();
  result.inertia = inertia_of(points, result.centers, pool);
  result.empty_clusters = state.empty_clusters();
  return result;
}

double inertia_of(const Points& points, std::span<const double> centers, ThreadPool& pool) {
  const Distances distances(points, centers);
  return sum_chunks(pool, points.x.rows(), kmeans_chunk, 1, [&](int64_t begin, int64_t end, std::span<double> sum) {
    distances.find_nearest(rows_between(begin, end), [&](const Distances::Block& block, const SmallestTwo* nearest) {
      for (size_t i = 0; i < block.rows.size(); ++i) sum[0] += nearest[i].first;
    });
  })[0];
}

}  // namespace treadle::ml
