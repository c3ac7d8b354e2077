#include "treadle/ml/kmeans/kmeans.h"

#include <cmath>

#include "treadle/base/format.h"
#include "treadle/ml/chunks.h"
#include "treadle/ml/kmeans/lloyd.h"
#include "treadle/ml/kmeans/seeding.h"
#include "treadle/ml/moments.h"
#include "treadle/ml/numpy_random.h"
#include "treadle/ml/state.h"
#include "treadle/ml/statistics.h"

namespace treadle::ml {
namespace {

/// Each center plus `sign` times the origin.
std::vector<double> shifted(std::vector<double> centers, const std::vector<double>& origin, double sign) {
  for (size_t i = 0; i < centers.size(); ++i) centers[i] += sign * origin[i % origin.size()];
  return centers;
}

}  // namespace

void KMeans::bind_options(OptionList& list) {
  list.add("n_clusters", options_.clusters, Range::at_least(1));
  list.add("init", options_.init, {"k-means++", "random"});
  list.add("n_init", options_.starts, Range::at_least(1), "auto");
  list.add("max_iter", options_.max_iterations, Range::at_least(1));
  list.add("tol", options_.tolerance, Range::at_least(0));
  list.add_seed(options_.seed);
}

void KMeans::learn(const Examples& examples, ThreadPool& pool) {
  if (examples.x.rows() < options_.clusters) {
    fail(ErrorKind::invalid_argument, "kmeans: {} rows cannot make {} clusters. Lower n_clusters.", examples.x.rows(),
         options_.clusters);
  }
  const Moments moments = column_moments(examples.x, pool, "kmeans");
  origin_ = moments.means;
  const Points points{examples.x, origin_};
  const bool from_random = options_.init == KMeansStart::random;
  NumpyRandom random(options_.seed);
  Clustering best;
  for (int start = 0; start < options_.starts.value_or(from_random ? 10 : 1); ++start) {
    Clustering next = lloyd(points,
                            from_random ? random_centers(points, options_.clusters, random)
                                        : plus_plus_centers(points, options_.clusters, random, pool),
                            options_.max_iterations, options_.tolerance * mean_of(moments.variances), pool);
    // The same clusters in another order differ by rounding, and the first are kept.
    if (start == 0 || next.inertia < best.inertia * (1 - 1e-12)) best = std::move(next);
  }
  centers_ = shifted(best.centers, origin_, 1);
  inertia_ = best.inertia;
  iterations_ = best.iterations;
  if (!best.converged) warn(formatted("kmeans did not converge in {} iterations. Raise max_iter.", iterations_));
  if (best.empty_clusters > 0) {
    warn(formatted("kmeans: {} of the {} clusters are empty, since x has too few distinct rows. Lower n_clusters.",
                   best.empty_clusters, options_.clusters));
  }
}

void KMeans::save_learned(State& state) const {
  state.put("centers", centers_, {options_.clusters, features()});
  state.put("origin", origin_);
  state.put<double>("inertia", {inertia_});
  state.put<int32_t>("iterations", {iterations_});
}

void KMeans::load_learned(const State& state) {
  centers_ = state.get<double>("centers", {options_.clusters, features()});
  origin_ = state.get<double>("origin", {features()});
  inertia_ = state.get<double>("inertia", {1})[0];
  iterations_ = state.get<int32_t>("iterations", {1})[0];
  require_finite(shifted(centers_, origin_, -1), "kmeans");
}

std::vector<double> KMeans::predict_rows(const Matrix& x, ThreadPool& pool) const {
  const Distances distances({x, origin_}, shifted(centers_, origin_, -1));
  std::vector<double> labels(x.rows());
  for_chunks(pool, x.rows(), kmeans_chunk, [&](int64_t begin, int64_t end) {
    distances.find_nearest(rows_between(begin, end), [&](const Distances::Block& block, const SmallestTwo* nearest) {
      require_finite({block.squares, block.rows.size()}, "kmeans");
      for (size_t i = 0; i < block.rows.size(); ++i) labels[block.rows[i]] = nearest[i].place;
    });
  });
  return labels;
}

Tensor KMeans::transform_rows(const Matrix& x, ThreadPool& pool) const {
  const Distances distances({x, origin_}, shifted(centers_, origin_, -1));
  Tensor result = Tensor::on_host({{x.rows(), options_.clusters}, DType::f64});
  for_chunks(pool, x.rows(), kmeans_chunk, [&](int64_t begin, int64_t end) {
    distances.measure(rows_between(begin, end), [&](const Distances::Block& block) {
      require_finite({block.squares, block.rows.size()}, "kmeans");
      double* to = elements<double>(result) + block.rows[0] * options_.clusters;
      for (size_t i = 0; i < block.rows.size(); ++i) {
        for (int center = 0; center < options_.clusters; ++center) *to++ = std::sqrt(block.at(i, center));
      }
    });
  });
  return result;
}

double KMeans::score_rows(const Matrix& x, ThreadPool& pool) const {
  return -inertia_of({x, origin_}, shifted(centers_, origin_, -1), pool);
}

}  // namespace treadle::ml
