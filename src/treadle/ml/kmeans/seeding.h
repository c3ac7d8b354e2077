// First centers, as [clusters, columns] less the origin. Both draw as scikit-learn does.
#pragma once

#include "treadle/ml/kmeans/distances.h"

namespace treadle::ml {

class NumpyRandom;

/// Distinct rows, of which there must be enough.
std::vector<double> random_centers(const Points& points, int clusters, NumpyRandom& random);

/// Greedy k-means++: each center is the best of a few rows, drawn by their squared distance from the centers so far.
std::vector<double> plus_plus_centers(const Points& points, int clusters, NumpyRandom& random, ThreadPool& pool);

}  // namespace treadle::ml
