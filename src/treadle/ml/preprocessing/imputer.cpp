#include "treadle/ml/preprocessing/imputer.h"

#include "treadle/base/format.h"
#include "treadle/ml/moments.h"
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

/// For each column, its fill and how many values it has.
std::pair<std::vector<double>, std::vector<double>> statistics_of(const Matrix& x, Imputation strategy,
                                                                  ThreadPool& pool) {
  if (strategy == Imputation::median) {
    const ColumnQuantiles medians = column_quantiles(x, 0.5, pool);
    return {medians.values, medians.counts};
  }
  const Moments moments = column_moments(x, pool, "imputer");
  std::vector<double> fills = moments.means;
  if (strategy == Imputation::most_frequent) {
    for_columns(x, pool, [&](int64_t column, const std::vector<double>& values) {
      if (!values.empty()) fills[column] = most_frequent(values);
    });
  }
  return {fills, moments.counts};
}

}  // namespace

void Imputer::bind_options(OptionList& list) {
  list.add("strategy", options_.strategy, {"mean", "median", "most_frequent", "constant"});
  list.add("fill_value", options_.fill_value, Range{});
  list.add("add_indicator", options_.add_indicator);
}

void Imputer::learn(const Examples& examples, ThreadPool& pool) {
  auto [fills, counts] = statistics_of(examples.x, options_.strategy, pool);
  fills_ = std::move(fills);
  missing_.clear();
  for (int64_t column = 0; column < features(); ++column) {
    missing_.push_back(examples.x.rows() - static_cast<int64_t>(counts[column]));
    if (counts[column] == 0 || options_.strategy == Imputation::constant) fills_[column] = options_.fill_value;
    if (counts[column] == 0 && options_.strategy != Imputation::constant) {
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
  if (marked.empty() && all_finite(x, false, pool)) return x.tensor();
  return map_rows(x, features() + std::ssize(marked), pool, [&]<class T>(int64_t /*row*/, const T* from, T* to) {
    for (int64_t j = 0; j < features(); ++j) *to++ = std::isnan(from[j]) ? static_cast<T>(fills_[j]) : from[j];
    for (const int64_t column : marked) *to++ = std::isnan(from[column]);
  });
}

}  // namespace treadle::ml
