#include "treadle/ml/preprocessing/imputer.h"

#include "treadle/base/format.h"
#include "treadle/ml/preprocessing/columns.h"
#include "treadle/ml/state.h"
#include "treadle/ml/statistics.h"

namespace treadle::ml {
namespace {

/// The least among equally frequent ones.
double most_frequent(const std::vector<double>& values) {
  const std::vector<double> kinds = distinct(values);
  std::vector<int64_t> counts(kinds.size());
  for (const int32_t place : places_in(kinds, values)) ++counts[place];
  return kinds[std::ranges::max_element(counts) - counts.begin()];
}

}  // namespace

void Imputer::bind_options(OptionList& list) {
  list.add("strategy", options_.strategy, {"mean", "median", "most_frequent", "constant"});
  list.add("fill_value", options_.fill_value, Range{});
  list.add("add_indicator", options_.add_indicator);
}

void Imputer::learn(const Examples& examples, ThreadPool& pool) {
  fills_.assign(features(), options_.fill_value);
  missing_.assign(features(), 0);
  for_columns(examples.x, pool, [&](int64_t column, std::vector<double>& values) {
    missing_[column] = examples.x.rows() - std::ssize(values);
    if (values.empty()) return;
    if (options_.strategy == Imputation::mean) fills_[column] = mean_of(values);
    if (options_.strategy == Imputation::median) fills_[column] = quantile_of(values, 0.5);
    if (options_.strategy == Imputation::most_frequent) fills_[column] = most_frequent(values);
  });
  require_finite(fills_, "imputer");
  for (int64_t column = 0; column < features(); ++column) {
    if (missing_[column] == examples.x.rows() && options_.strategy != Imputation::constant) {
      warn(formatted("imputer: column {} has no value at all, and is filled with {}.", column, options_.fill_value));
    }
  }
}

void Imputer::save_learned(State& state) const {
  state.put("fills", fills_);
  state.put("missing", missing_);
}

void Imputer::load_learned(const State& state) {
  fills_ = state.get<double>("fills", {features()});
  missing_ = state.get<int64_t>("missing", {features()});
}

Tensor Imputer::transform_rows(const Matrix& x, ThreadPool& pool) const {
  std::vector<int64_t> marked;
  for (int64_t column = 0; options_.add_indicator && column < features(); ++column) {
    if (missing_[column] > 0) marked.push_back(column);
  }
  return map_rows(x, features() + std::ssize(marked), pool, [&]<class T>(int64_t /*row*/, const T* from, T* to) {
    for (int64_t j = 0; j < features(); ++j) *to++ = std::isnan(from[j]) ? static_cast<T>(fills_[j]) : from[j];
    for (const int64_t column : marked) *to++ = std::isnan(from[column]);
  });
}

}  // namespace treadle::ml
