// Norms of [batch, channels, ...]. Their weights are `weight` and `bias`, both [channels].
#pragma once

#include "treadle/nn/weights.h"
#include "treadle/ops/reduce/channel_norm.h"

namespace treadle {

class GroupNorm {
 public:
  GroupNorm(const Weights& weights, int64_t channels, const GroupNormAttributes& attributes);

  Tensor operator()(const Tensor& x) const { return group_norm(x, weight_, bias_, attributes_); }

 private:
  GroupNormAttributes attributes_;
  Tensor weight_;
  Tensor bias_;
};

struct BatchNormOptions {
  double momentum = 0.1;  // a batch's share in the running statistics
  float epsilon = 1e-5f;
};

/// It also has `running_mean` and `running_var`, which no gradient reaches.
class BatchNorm {
 public:
  BatchNorm(const Weights& weights, int64_t channels, const BatchNormOptions& options = {});

  /// By the running statistics.
  Tensor operator()(const Tensor& x) const { return batch_norm(x, weight_, bias_, running_, options_.epsilon); }
  /// By the batch's own, which it mixes into the running ones, in place. So it cannot be inside `recompute`.
  Tensor train(const Tensor& x) const;

 private:
  BatchNormOptions options_;
  Tensor weight_;
  Tensor bias_;
  ChannelStatistics running_;
};

}  // namespace treadle
