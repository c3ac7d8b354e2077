// Losses are written in ops, so their gradients come from the tape. Floats are f32, or f64 where the backend has it.
#pragma once

#include "treadle/core/tensor.h"

namespace treadle::optim {

/// A new loss derives from this and defines `terms`.
class Loss {
 public:
  virtual ~Loss() = default;

  /// The loss of each value or example.
  virtual Tensor terms(const Tensor& predictions, const Tensor& targets) const = 0;
  /// The sum of the terms, as a scalar.
  Tensor total(const Tensor& predictions, const Tensor& targets) const;
  /// The mean of the terms that count, as a scalar. It is NaN, never 0, where none does.
  virtual Tensor operator()(const Tensor& predictions, const Tensor& targets) const;
};

/// Predictions and targets have one shape, here and in the next two.
class MeanSquaredError final : public Loss {
 public:
  Tensor terms(const Tensor& predictions, const Tensor& targets) const override;
};

class MeanAbsoluteError final : public Loss {
 public:
  Tensor terms(const Tensor& predictions, const Tensor& targets) const override;
};

/// Half the squared error up to an error of `delta`, and a line from there.
class Huber final : public Loss {
 public:
  explicit Huber(double delta = 1);
  Tensor terms(const Tensor& predictions, const Tensor& targets) const override;

 private:
  double delta_;
};

struct CrossEntropyOptions {
  int32_t ignore_index = -100;  // a target that has no loss and does not count in the mean
  double smoothing = 0;         // this much of each target is spread over all classes
};

/// From logits [..., classes] and i32 classes [...]. A class that is out of range is an error.
class CrossEntropy final : public Loss {
 public:
  explicit CrossEntropy(const CrossEntropyOptions& options = {});
  Tensor terms(const Tensor& logits, const Tensor& classes) const override;
  Tensor operator()(const Tensor& logits, const Tensor& classes) const override;

 private:
  CrossEntropyOptions options_;
};

struct FocalOptions {
  double gamma = 2;
  double alpha = 1;
};

/// Cross-entropy times alpha * (1 - p)^gamma, where p is the true class's probability (Lin et al.).
class Focal final : public Loss {
 public:
  explicit Focal(const FocalOptions& options = {});
  Tensor terms(const Tensor& logits, const Tensor& classes) const override;

 private:
  FocalOptions options_;
};

/// KL(target || softmax(logits)) of each row, from logits and probabilities [..., classes].
class KlDivergence final : public Loss {
 public:
  Tensor terms(const Tensor& logits, const Tensor& probabilities) const override;
};

/// Query i ([count, width]) should pick key i among all keys ([count or more, width]) by cosine over `temperature`.
class InfoNce final : public Loss {
 public:
  explicit InfoNce(double temperature = 0.07);
  Tensor terms(const Tensor& queries, const Tensor& keys) const override;

 private:
  double temperature_;
};

}  // namespace treadle::optim
