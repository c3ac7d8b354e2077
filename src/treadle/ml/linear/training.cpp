#include <algorithm>
#include <cmath>

#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/base/format.h"
#include "treadle/core/autograd.h"
#include "treadle/ml/linear/linear_model.h"
#include "treadle/ml/moments.h"
#include "treadle/ml/numpy_random.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/sci/dense.h"

namespace treadle::ml {
namespace {

/// `scores` is [rows, scores]. With two classes, the first one's logit is 0.
Tensor loss_of(const Training& training, const Tensor& scores, const Tensor& targets) {
  if (targets.dtype() == DType::f32) {
    const Tensor values = scores.reshape({-1});
    return training.loss ? (*training.loss)(values, targets) : optim::MeanSquaredError()(values, targets);
  }
  const Tensor logits = scores.size(1) > 1 ? scores : scores * Tensor::from<float>({0, 1}, {2}, scores.backend());
  return training.loss ? (*training.loss)(logits, targets) : optim::CrossEntropy()(logits, targets);
}

}  // namespace

void LinearModel::descend(const Examples& examples, bool fit_intercept, ThreadPool& pool) {
  const Training& training = *training_;
  const std::string name = traits().name;
  if (!training.optimizer || training.epochs < 1 || training.batch_rows < 1) {
    fail(ErrorKind::invalid_argument,
         "{}: its Training needs an optimizer, which no file holds, and at least one epoch and one row in a batch.",
         name);
  }
  variances_ = column_moments(examples.x, pool, name).variances;
  const std::shared_ptr<Backend> backend = cpu::make_backend({.threads = pool.workers()});
  const Tensor x = examples.x.as(DType::f32).tensor();
  const Tensor y = task() == Task::classify ? host_tensor(examples.labels)
                                            : host_tensor(std::vector<float>(examples.y.begin(), examples.y.end()));
  const Tensor weights = make_parameter(Tensor::zeros({{scores(), features()}}, *backend));
  const Tensor offsets = make_parameter(Tensor::zeros({{scores()}}, *backend));
  std::vector<optim::Parameter> parameters{{"coefficients", weights}};
  if (fit_intercept) parameters.push_back({"intercepts", offsets, false});
  const std::unique_ptr<optim::Optimizer> optimizer = training.optimizer(std::move(parameters));

  NumpyRandom random(training.seed);
  iterations_ = 0;
  for (int epoch = 0; epoch < training.epochs; ++epoch) {
    const std::vector<int64_t> order = random.permutation(x.size(0));
    for (int64_t first = 0; first < x.size(0); first += training.batch_rows, ++iterations_) {
      const auto rows = std::span(order).subspan(first, std::min(training.batch_rows, x.size(0) - first));
      const Tensor values = matmul(take_rows(x, rows).to(*backend), weights.transpose(0, 1)) + offsets;
      Tensor loss = loss_of(training, values, take_rows(y, rows).to(*backend));
      if (training.regularizer) loss = loss + training.regularizer->penalty(weights);
      optimizer->step(gradients(loss, optimizer->values()));
    }
    coefficients_ = to_doubles(weights);
    intercepts_ = to_doubles(offsets);
    if (!sci::all_finite(coefficients_) || !sci::all_finite(intercepts_)) {
      fail(ErrorKind::numeric, "{} diverged in epoch {}. Lower the learning rate, or scale the columns.", name,
           epoch + 1);
    }
  }
}

}  // namespace treadle::ml
