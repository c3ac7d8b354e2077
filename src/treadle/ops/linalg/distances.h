#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

enum class DistanceMetric {
  euclidean,
  squared_euclidean,
  manhattan,
  chebyshev,  // the greatest difference
  cosine,     // one less the cosine of the angle; NaN for a row of zeros
};

/// From each row of a [rows, width] to each of b [others, width], as [rows, others]. Integers give f64. Differences
/// are taken before they are squared, so near rows far from the origin keep their digits. A gradient holds all
/// rows * others * width of them.
/// Op "pairwise_distances": inputs (contiguous a, contiguous b), attributes DistanceMetric.
Tensor pairwise_distances(const Tensor& a, const Tensor& b, DistanceMetric metric = DistanceMetric::euclidean);

}  // namespace treadle
