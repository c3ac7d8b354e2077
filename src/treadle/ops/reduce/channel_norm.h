// Norms of f32 [batch, channels, ...], each followed by a weight and a bias for each channel, both [channels].
#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

struct GroupNormAttributes {
  int64_t groups = 1;
  float epsilon = 1e-5f;
};

/// Standardizes each group of channels in each example.
/// Op "group_norm": inputs (x, weight, bias), attributes GroupNormAttributes.
Tensor group_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const GroupNormAttributes& attributes);

/// Each is [channels].
struct ChannelStatistics {
  Tensor mean;
  Tensor variance;
};

struct BatchNormResult {
  Tensor y;
  ChannelStatistics statistics;  // the variance is the unbiased estimate, while y uses the batch's own
};

/// Standardizes each channel over the batch, which must have two values of it or more.
/// Op "batch_norm": inputs (x, weight, bias), attributes float, epsilon; outputs (y, mean, variance).
BatchNormResult batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, float epsilon);

/// The same by statistics that are given, so that no example depends on another.
Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const ChannelStatistics& statistics,
                  float epsilon);

}  // namespace treadle
