#pragma once

#include <span>

#include "treadle/core/tensor.h"

namespace treadle::optim {

/// A penalty to add to a loss. A new one derives from this and defines `penalty`, in ops.
class Regularizer {
 public:
  virtual ~Regularizer() = default;

  /// A scalar.
  virtual Tensor penalty(const Tensor& weights) const = 0;
  /// The sum of the penalties of at least one tensor.
  Tensor operator()(std::span<const Tensor> weights) const;
};

/// l1 * sum(|w|) + l2 / 2 * sum(w^2). The gradient of |w| at 0 is 0.
class ElasticPenalty : public Regularizer {
 public:
  ElasticPenalty(double l1, double l2);
  Tensor penalty(const Tensor& weights) const override;

  double l1() const { return l1_; }
  double l2() const { return l2_; }

 private:
  double l1_;
  double l2_;
};

class L1Penalty final : public ElasticPenalty {
 public:
  explicit L1Penalty(double strength) : ElasticPenalty(strength, 0) {}
};

class L2Penalty final : public ElasticPenalty {
 public:
  explicit L2Penalty(double strength) : ElasticPenalty(0, strength) {}
};

}  // namespace treadle::optim
