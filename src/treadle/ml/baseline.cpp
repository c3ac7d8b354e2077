#include "treadle/ml/baseline.h"

#include <algorithm>
#include <numeric>

#include "treadle/ml/state.h"
#include "treadle/ml/supervised.h"

namespace treadle::ml {

Baseline::Baseline(Task task) : task_(supervised(task)) {}

void Baseline::learn(const Examples& examples, ThreadPool& /*pool*/) {
  answer_.assign(classes().size(), 0);
  for (const int32_t label : examples.labels) ++answer_[label];
  if (task_ == Task::regress) answer_ = {std::accumulate(examples.y.begin(), examples.y.end(), 0.0)};
  for (double& value : answer_) value /= static_cast<double>(examples.x.rows());
}

void Baseline::save_learned(State& state) const { state.put("answer", answer_); }

void Baseline::load_learned(const State& state) {
  answer_ = state.get<double>("answer", {std::max<int64_t>(std::ssize(classes()), 1)});
}

std::vector<double> Baseline::predict_rows(const Matrix& x, ThreadPool& pool) const {
  return task_ == Task::classify ? Estimator::predict_rows(x, pool) : std::vector<double>(x.rows(), answer_[0]);
}

std::vector<double> Baseline::probabilities_of_rows(const Matrix& x, ThreadPool& /*pool*/) const {
  std::vector<double> probabilities;
  for (int64_t row = 0; row < x.rows(); ++row)
    probabilities.insert(probabilities.end(), answer_.begin(), answer_.end());
  return probabilities;
}

}  // namespace treadle::ml
