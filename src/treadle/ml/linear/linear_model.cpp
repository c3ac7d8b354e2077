#include "treadle/ml/linear/linear_model.h"

#include <cmath>

#include "treadle/base/format.h"
#include "treadle/ml/factor.h"
#include "treadle/ml/state.h"
#include "treadle/ml/statistics.h"

namespace treadle::ml {

Tensor LinearModel::decision_function(const Tensor& x) const {
  ThreadPool pool(workers_for(x.defined() && x.rank() > 0 ? x.size(0) : 0));
  const Matrix rows = checked(x, pool);
  return host_tensor(scores_of(rows, pool), {rows.rows(), scores()});
}

std::vector<double> LinearModel::scores_of(const Matrix& x, ThreadPool& pool) const {
  std::vector<double> values = Factor(coefficients_, intercepts_).apply(x, pool);
  require_finite(values, traits().name);
  return values;
}

void LinearModel::bind_penalty(OptionList& list, Penalty& penalty, std::optional<double>& l1_ratio) {
  list.add("penalty", penalty, {"auto", "none", "l2", "l1", "elasticnet"});
  list.add("l1_ratio", l1_ratio, Range{.low = 0, .high = 1});
}

double LinearModel::l1_share(Penalty penalty, std::optional<double> l1_ratio) const {
  if (penalty == Penalty::automatic) return l1_ratio.value_or(0);
  if (penalty == Penalty::elastic_net) return l1_ratio.value_or(0.5);
  const double share = penalty == Penalty::l1 ? 1 : 0;
  if (l1_ratio.value_or(share) != share) {
    fail(ErrorKind::invalid_argument, "{}: an l1_ratio of {} contradicts the penalty. Set only one of them.",
         traits().name, *l1_ratio);
  }
  return share;
}

void LinearModel::save_learned(State& state) const {
  state.put("coefficients", coefficients_, {scores(), features()});
  state.put("intercepts", intercepts_);
  state.put("variances", variances_);
  state.values.set("iterations", iterations_);
  state.values.set("own_training", training_.has_value());
}

void LinearModel::load_learned(const State& state) {
  if (classes().size() == 1) fail(ErrorKind::invalid_data, "{} cannot have only one class.", traits().name);
  coefficients_ = state.get<double>("coefficients", {scores(), features()});
  intercepts_ = state.get<double>("intercepts", {scores()});
  variances_ = state.get<double>("variances", {features()});
  iterations_ = state.values.at("iterations").integer("iterations");
  // Code is not stored. A refit then fails for lack of an optimizer, and does not quietly use another method.
  if (state.values.at("own_training").boolean("own_training") && !training_) training_.emplace();
}

std::vector<double> LinearModel::importances() const {
  std::vector<double> sizes(features());
  for (size_t i = 0; i < coefficients_.size(); ++i) {
    sizes[i % sizes.size()] += std::abs(coefficients_[i]) * std::sqrt(variances_[i % sizes.size()]);
  }
  return sizes;
}

}  // namespace treadle::ml
