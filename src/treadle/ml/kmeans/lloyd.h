#pragma once

#include "treadle/ml/kmeans/distances.h"

namespace treadle::ml {

struct Clustering {
  std::vector<double> centers;  // [clusters, columns], less the origin
  double inertia = 0;
  int iterations = 0;
  bool converged = false;
  int64_t empty_clusters = 0;
};

/// Moves the centers until no row changes its cluster, or their squared movement is at most `tolerance`. Hamerly's
/// bounds spare the rows that cannot have changed, and only the rows that did change are summed again.
Clustering lloyd(const Points& points, std::vector<double> centers, int max_iterations, double tolerance,
                 ThreadPool& pool);

/// The sum of each row's squared distance to its nearest center.
double inertia_of(const Points& points, std::span<const double> centers, ThreadPool& pool);

}  // namespace treadle::ml
