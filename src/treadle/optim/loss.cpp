#include "treadle/optim/loss.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/gradient.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/optim/checks.h"

namespace treadle::optim {
namespace {

Argument floats(std::string_view loss, std::string_view name, const Tensor& x) {
  return Argument(loss, name, x).is_defined().is({DType::f32, DType::f64});
}

/// Targets never broadcast: [n, 1] against [n] would quietly compare every pair.
Tensor errors(std::string_view loss, const Tensor& predictions, const Tensor& targets) {
  floats(loss, "predictions", predictions);
  floats(loss, "targets", targets).has_shape(predictions.shape());
  return predictions - targets;
}

Shape rows_of(const Tensor& logits) { return {logits.shape().begin(), logits.shape().end() - 1}; }

Tensor log_probabilities(std::string_view loss, const Tensor& logits) {
  floats(loss, "logits", logits).has_rank_at_least(1);
  const Tensor shifted = logits - max(logits.detach());
  return shifted - log(sum(exp(shifted)));
}

void require_classes(std::string_view loss, const Tensor& logits, const Tensor& classes) {
  Argument(loss, "classes", classes).is_defined().is(DType::i32).has_shape(rows_of(logits));
}

Tensor surprise(const Tensor& logarithms, const Tensor& classes) {
  return -take_along(logarithms, classes.unsqueeze(-1)).reshape(classes.shape());
}

Tensor unit_rows(const Tensor& x) { return x / sqrt(maximum(sum(x * x), 1e-24)); }

}  // namespace

Tensor Loss::total(const Tensor& predictions, const Tensor& targets) const {
  return sum_to(terms(predictions, targets), {});
}

Tensor Loss::operator()(const Tensor& predictions, const Tensor& targets) const {
  const Tensor each = terms(predictions, targets);
  return sum_to(each, {}) / static_cast<double>(each.count());
}

Tensor MeanSquaredError::terms(const Tensor& predictions, const Tensor& targets) const {
  const Tensor error = errors("MeanSquaredError", predictions, targets);
  return error * error;
}

Tensor MeanAbsoluteError::terms(const Tensor& predictions, const Tensor& targets) const {
  const Tensor error = errors("MeanAbsoluteError", predictions, targets);
  return maximum(error, -error);
}

Huber::Huber(double delta) : delta_(delta) { require_positive("Huber", "delta", delta); }

Tensor Huber::terms(const Tensor& predictions, const Tensor& targets) const {
  const Tensor error = errors("Huber", predictions, targets);
  const Tensor slope = minimum(maximum(error.detach(), -delta_), delta_);  // the loss is stationary in this
  return slope * (error - slope / 2);
}

CrossEntropy::CrossEntropy(const CrossEntropyOptions& options) : options_(options) {
  require_fraction("CrossEntropy", "smoothing", options.smoothing);
}

Tensor CrossEntropy::terms(const Tensor& logits, const Tensor& classes) const {
  const Tensor logarithms = log_probabilities("CrossEntropy", logits);
  require_classes("CrossEntropy", logits, classes);
  const Tensor ignored = equal(classes, options_.ignore_index);
  Tensor each = surprise(logarithms, where(ignored, 0, classes));
  if (const double spread = options_.smoothing; spread > 0) {
    each = (1 - spread) * each - spread / static_cast<double>(logits.size(-1)) * sum(logarithms).reshape(each.shape());
  }
  return where(ignored, 0, each);
}

Tensor CrossEntropy::operator()(const Tensor& logits, const Tensor& classes) const {
  const Tensor summed = total(logits, classes);
  const Tensor counted = sum_to(1 - cast(equal(classes, options_.ignore_index), DType::i32), {});
  return summed / cast(counted, summed.dtype());
}

Focal::Focal(const FocalOptions& options) : options_(options) {
  require_not_negative("Focal", "gamma", options.gamma);
  require_positive("Focal", "alpha", options.alpha);
}

Tensor Focal::terms(const Tensor& logits, const Tensor& classes) const {
  const Tensor logarithms = log_probabilities("Focal", logits);
  require_classes("Focal", logits, classes);
  const Tensor each = surprise(logarithms, classes);
  const Tensor doubt = maximum(1 - exp(-each), 1e-30);  // a certain answer must not reach log(0)
  return options_.alpha * exp(options_.gamma * log(doubt)) * each;
}

Tensor KlDivergence::terms(const Tensor& logits, const Tensor& probabilities) const {
  const Tensor logarithms = log_probabilities("KlDivergence", logits);
  floats("KlDivergence", "probabilities", probabilities).has_shape(logits.shape());
  const Tensor never = equal(probabilities, 0);
  const Tensor ratios = log(where(never, 1, probabilities)) - where(never, 0, logarithms);
  return sum(probabilities * ratios).reshape(rows_of(logits));
}

InfoNce::InfoNce(double temperature) : temperature_(temperature) {
  require_positive("InfoNce", "temperature", temperature);
}

Tensor InfoNce::terms(const Tensor& queries, const Tensor& keys) const {
  floats("InfoNce", "queries", queries).has_rank(2);
  floats("InfoNce", "keys", keys).has_rank(2);
  if (keys.size(0) < queries.size(0) || keys.size(1) != queries.size(1)) {
    fail(ErrorKind::invalid_argument, "InfoNce: queries are {} and keys are {}. Each query needs a key of its width.",
         to_string(queries), to_string(keys));
  }
  const Tensor logits = matmul(unit_rows(queries), unit_rows(keys).transpose(0, 1)) / temperature_;
  return surprise(log_probabilities("InfoNce", logits), arange(queries.size(0), queries.backend()));
}

}  // namespace treadle::optim
