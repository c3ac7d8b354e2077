#include "treadle/ml/selection/validation.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/ml/numpy_random.h"
#include "treadle/ml/statistics.h"

namespace treadle::ml {
namespace {

double score_with(const Scorer& scorer, const Estimator& estimator, const Tensor& x, const Tensor& y) {
  return scorer ? scorer(estimator, x, y) : estimator.score(x, y);
}

/// Calls `judge` with each fold's fitted clone.
void for_folds(const Estimator& estimator, const Tensor& x, const Tensor& y, const ValidationOptions& options,
               const std::function<void(const Estimator&, const Split&, const SplitData&)>& judge) {
  const FoldOptions folds{.folds = options.folds, .shuffle = options.shuffle, .seed = options.seed};
  std::vector<Split> made;
  if (options.splits.empty()) {
    made = estimator.task() == Task::classify ? stratified_k_fold(y, folds) : k_fold(x.size(0), folds);
  }
  const std::vector<Split>& splits = options.splits.empty() ? made : options.splits;
  for (size_t fold = 0; fold < splits.size(); ++fold) {
    const SplitData data = take_split(x, y, splits[fold]);
    try {
      judge(estimator.clone()->fit(data.x_train, data.y_train), splits[fold], data);
    } catch (const Error& error) {
      fail(error.kind(), "Among the rows of fold {} of {}: {}", fold + 1, splits.size(), error.what());
    }
  }
}

std::vector<Settings> combinations(const Estimator& estimator, const Grid& grid) {
  constexpr size_t most = 1'000'000;
  std::vector<Settings> all(1);
  for (const auto& [name, values] : grid) {
    if (values.empty()) fail(ErrorKind::invalid_argument, "grid_search: {} has no value to try.", name);
    if (all.size() * values.size() > most) {
      fail(ErrorKind::limit, "grid_search: the grid has over {} combinations. Try fewer.", with_commas(most));
    }
    for (const std::string& value : values) estimator.clone()->set_option(name, value);
    std::vector<Settings> longer;
    for (const Settings& settings : all) {
      for (const std::string& value : values) longer.emplace_back(settings).emplace_back(name, value);
    }
    all = std::move(longer);
  }
  return all;
}

/// Copies some columns of `from` to `to`, with their rows in this order.
void move_columns(const Matrix& from, const std::vector<int64_t>& columns, const std::vector<int64_t>& order,
                  const Tensor& to) {
  from.visit([&]<class T>(const T* values) {
    for (int64_t row = 0; row < from.rows(); ++row) {
      T* target = elements<T>(to) + row * from.columns();
      for (const int64_t column : columns) target[column] = values[order[row] * from.columns() + column];
    }
  });
}

std::vector<std::vector<int64_t>> checked_groups(const PermutationOptions& options, int64_t columns) {
  std::vector<std::vector<int64_t>> groups = options.groups;
  for (int64_t column = 0; options.groups.empty() && column < columns; ++column) groups.push_back({column});
  for (const std::vector<int64_t>& group : groups) {
    if (std::ranges::any_of(group, [&](int64_t column) { return column < 0 || column >= columns; })) {
      fail(ErrorKind::invalid_argument, "permutation_importance: x has {} columns, but a group is {}.", columns,
           to_string(group));
    }
  }
  return groups;
}

}  // namespace

Validation cross_validate(const Estimator& estimator, const Tensor& x, const Tensor& y,
                          const ValidationOptions& options) {
  Validation result;
  for_folds(estimator, x, y, options, [&](const Estimator& model, const Split& /*split*/, const SplitData& data) {
    result.scores.push_back(score_with(options.scorer, model, data.x_test, data.y_test));
    if (std::isnan(result.scores.back())) fail(ErrorKind::numeric, "The score is NaN.");
    for (const std::string& warning : model.warnings()) {
      if (std::ranges::find(result.warnings, warning) == result.warnings.end()) result.warnings.push_back(warning);
    }
  });
  result.mean = mean_of(result.scores);
  result.deviation = std::sqrt(variance_of(result.scores));
  return result;
}

Tensor cross_validated_predictions(const Estimator& estimator, const Tensor& x, const Tensor& y,
                                   const ValidationOptions& options) {
  std::vector<double> all(x.size(0));
  std::vector<int> held_out(all.size());
  for_folds(estimator, x, y, options, [&](const Estimator& model, const Split& split, const SplitData& data) {
    const std::vector<double> predicted = model.predict(data.x_test).read<double>();
    for (size_t i = 0; i < predicted.size(); ++i) {
      all[split.test[i]] = predicted[i];
      ++held_out[split.test[i]];
    }
  });
  if (std::ranges::count(held_out, 1) != x.size(0)) {
    fail(ErrorKind::invalid_argument, "cross_validated_predictions: the splits must test each row exactly once.");
  }
  return host_tensor(all);
}

GridSearch grid_search(const Estimator& estimator, const Grid& grid, const Tensor& x, const Tensor& y,
                       const ValidationOptions& options) {
  GridSearch search;
  for (const Settings& settings : combinations(estimator, grid)) {
    const Validation validation = cross_validate(estimator.clone()->set_options(settings), x, y, options);
    search.candidates.push_back({settings, validation});
    if (validation.mean > search.candidates[search.best].validation.mean) search.best = search.candidates.size() - 1;
  }
  search.model = estimator.clone();
  search.model->set_options(search.candidates[search.best].settings).fit(x, y);
  return search;
}

Importance permutation_importance(const Estimator& fitted, const Tensor& x, const Tensor& y,
                                  const PermutationOptions& options) {
  if (options.repeats < 1) fail(ErrorKind::invalid_argument, "permutation_importance: repeats must be at least 1.");
  const double intact = score_with(options.scorer, fitted, x, y);
  const Matrix original(x);
  std::vector<int64_t> in_order(original.rows());
  std::iota(in_order.begin(), in_order.end(), 0);
  const Tensor shuffled = take_rows(original.tensor(), in_order);
  Importance importance;
  for (const std::vector<int64_t>& group : checked_groups(options, original.columns())) {
    NumpyRandom random(options.seed);  // the same shuffles for each, so that they compare fairly
    std::vector<double> falls(options.repeats);
    for (double& fall : falls) {
      move_columns(original, group, random.permutation(original.rows()), shuffled);
      fall = intact - score_with(options.scorer, fitted, shuffled, y);
    }
    move_columns(original, group, in_order, shuffled);
    importance.means.push_back(mean_of(falls));
    importance.deviations.push_back(std::sqrt(variance_of(falls)));
  }
  return importance;
}

}  // namespace treadle::ml
