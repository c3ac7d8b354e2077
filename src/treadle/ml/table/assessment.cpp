#include "treadle/ml/table/assessment.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <tuple>

#include "treadle/base/format.h"
#include "treadle/ml/baseline.h"
#include "treadle/ml/preprocessing/encoders.h"
#include "treadle/ml/selection/validation.h"
#include "treadle/ml/statistics.h"

namespace treadle::ml {
namespace {

/// At most `most` of the numbers below `count`, evenly spread.
std::vector<int64_t> spread(int64_t count, int64_t most) {
  std::vector<int64_t> places(std::min(count, most));
  for (int64_t i = 0; i < std::ssize(places); ++i) places[i] = i * count / std::ssize(places);
  return places;
}

Tensor sample_of(const Tensor& rows, int64_t most) {
  return rows.defined() ? take_rows(rows, spread(rows.size(0), most)) : rows;
}

std::vector<Split> splits_for(Task task, const Tensor& x, const Tensor& y, const AssessmentOptions& options) {
  const bool stratify = task == Task::classify;
  const int64_t rows = x.size(0);
  if (!stratify && 2 * options.folds > rows) {
    fail(ErrorKind::invalid_argument, "A score needs two rows in each fold, so {} rows allow {} folds.", rows,
         rows / 2);
  }
  if (options.folds == 0) {
    return {split_rows(rows, {.test_size = rows > 5 ? 0.2 : 0.3, .stratify = stratify, .seed = options.seed}, y)};
  }
  const FoldOptions folds = {.folds = options.folds, .shuffle = true, .seed = options.seed};
  return stratify ? stratified_k_fold(y, folds) : k_fold(rows, folds);
}

Residuals residuals_of(const std::vector<double>& truth, const std::vector<double>& predicted) {
  std::vector<double> errors(truth.size());
  std::ranges::transform(truth, predicted, errors.begin(), std::minus());
  Residuals residuals = {.mean = mean_of(errors),
                         .mean_absolute = mean_absolute_error(host_tensor(truth), host_tensor(predicted)),
                         .root_mean_square = root_mean_squared_error(host_tensor(truth), host_tensor(predicted))};
  for (const double fraction : {0.0, 0.25, 0.5, 0.75, 1.0})
    residuals.quartiles.push_back(quantile_of(errors, fraction));
  for (const int64_t row : spread(std::ssize(truth), 1000)) residuals.pairs.emplace_back(truth[row], predicted[row]);
  return residuals;
}

/// The silhouette takes every pair of rows, so a sample stands for them. It is 0 where no row has a neighbour.
double silhouette_of(const Pipeline& fitted, const Tensor& x) {
  const Tensor sample = sample_of(x, 4000);
  const Tensor labels = fitted.predict(sample);
  const int64_t clusters = std::ssize(distinct(to_doubles(labels)));
  return clusters > 1 && clusters < sample.size(0) ? silhouette_score(fitted.prepare(sample), labels) : 0;
}

std::vector<double> column_variances(const Tensor& rows) {
  const Matrix matrix(rows);
  std::vector<double> variances;
  for (int64_t column = 0; column < matrix.columns(); ++column) variances.push_back(variance_of(matrix.column(column)));
  return variances;
}

class Assessor {
 public:
  Assessor(const Pipeline& pipeline, const AssessmentOptions& options)
      : pipeline_(pipeline), options_(options), task_(pipeline.task()) {}

  void add_fold(const SplitData& data) {
    const std::unique_ptr<Estimator> clone = pipeline_.clone();
    const auto& fitted = static_cast<const Pipeline&>(clone->fit(data.x_train, data.y_train));
    result_.held_out += data.x_test.size(0);
    if (task_ == Task::transform) return score_components(fitted, data.x_test);
    if (task_ == Task::cluster) {
      result_.scores.push_back(silhouette_of(fitted, data.x_test));
      baselines_.push_back(0);
    } else {
      score_predictions(fitted, data);
    }
    if (result_.scores.size() == 1) weigh_features(fitted, data);
  }

  Assessment finish() && {
    constexpr std::pair<const char*, const char*> words[] = {{"accuracy", "always the commonest class"},
                                                             {"R²", "always the mean"},
                                                             {"silhouette", "clusters drawn by lot"},
                                                             {"explained variance", "as many directions drawn by lot"}};
    std::tie(result_.metric, result_.baseline) = words[static_cast<size_t>(task_)];
    result_.score = mean_of(result_.scores);
    result_.baseline_score = mean_of(baselines_);
    if (task_ == Task::classify) result_.confusion = confusion_matrix(host_tensor(truth_), host_tensor(predicted_));
    if (task_ == Task::regress) result_.residuals = residuals_of(truth_, predicted_);
    return std::move(result_);
  }

 private:
  void score_predictions(const Pipeline& fitted, const SplitData& data) {
    const Tensor predicted = fitted.predict(data.x_test);
    result_.scores.push_back((task_ == Task::classify ? accuracy : r2_score)(data.y_test, predicted));
    baselines_.push_back(Baseline(task_).fit(data.x_train, data.y_train).score(data.x_test, data.y_test));
    std::ranges::copy(to_doubles(data.y_test), std::back_inserter(truth_));
    std::ranges::copy(to_doubles(predicted), std::back_inserter(predicted_));
  }

  /// The share of the rows' variance that lies along the components, whatever their scale in the result.
  void score_components(const Pipeline& fitted, const Tensor& x) {
    const Tensor prepared = fitted.prepare(x);
    const int64_t width = prepared.size(1);
    std::vector<double> unit_rows((width + 1) * width);  // the axes, and then the origin
    for (int64_t i = 0; i < width; ++i) unit_rows[i * width + i] = 1;
    const Matrix images(fitted.last().transform(host_tensor(unit_rows, {width + 1, width})));
    const std::vector<double> along = column_variances(fitted.last().transform(prepared));
    double kept = 0;
    std::vector<double> weights(width);
    for (int64_t component = 0; component < images.columns(); ++component) {
      std::vector<double> squares = images.column(component);
      for (int64_t i = 0; i < width; ++i) squares[i] = std::pow(squares[i] - squares[width], 2);
      const double length = std::accumulate(squares.begin(), squares.end() - 1, 0.0);  // squared
      if (length == 0) continue;
      kept += along[component] / length;
      for (int64_t i = 0; i < width; ++i) weights[i] += along[component] / length * squares[i] / length;
    }
    const std::vector<double> all = column_variances(prepared);
    const double total = std::accumulate(all.begin(), all.end(), 0.0);
    result_.scores.push_back(total > 0 ? kept / total : 1);
    baselines_.push_back(static_cast<double>(images.columns()) / static_cast<double>(width));
    if (result_.scores.size() > 1 || kept == 0) return;
    for (double& weight : weights) weight /= kept;
    sum_over_groups(fitted, weights);
    result_.importance_method = "share of the variance along the components";
  }

  void weigh_features(const Pipeline& fitted, const SplitData& data) {
    if (const std::vector<double> own = fitted.last().feature_importances(); !own.empty()) {
      sum_over_groups(fitted, own);
      result_.importance_method = "share, by the method's own measure";
      return;
    }
    // Every group costs a prediction of the rows, so wide tables get fewer of them.
    const int64_t rows = std::clamp<int64_t>(20'000 / std::ssize(options_.groups), 100, 1000);
    PermutationOptions permutation = {.repeats = 3, .seed = options_.seed, .groups = options_.groups};
    const Tensor x = sample_of(data.x_test, rows);
    Tensor y = sample_of(data.y_test, rows);
    result_.importance_method = "fall of the held-out score when the column is shuffled";
    if (task_ == Task::cluster) {
      y = fitted.predict(x);
      permutation.scorer = [](const Estimator& model, const Tensor& shuffled, const Tensor& clusters) {
        return accuracy(clusters, model.predict(shuffled));
      };
      result_.importance_method = "share of rows that change cluster when the column is shuffled";
    }
    result_.importances = permutation_importance(fitted, x, y, permutation).means;
  }

  /// `weights` has one for each column that the last step sees.
  void sum_over_groups(const Pipeline& fitted, const std::vector<double>& weights) {
    std::vector<int64_t> sources(weights.size());
    std::iota(sources.begin(), sources.end(), 0);
    for (size_t step = 0; step < fitted.size(); ++step) {
      if (const auto* encoder = dynamic_cast<const OneHotEncoder*>(&fitted.step(step))) sources = encoder->sources();
    }
    std::vector<double> by_column(fitted.features());
    for (size_t i = 0; i < weights.size(); ++i) by_column[sources[i]] += weights[i];
    for (const std::vector<int64_t>& group : options_.groups) {
      double& sum = result_.importances.emplace_back();
      for (const int64_t column : group) sum += by_column[column];
    }
  }

  const Pipeline& pipeline_;
  const AssessmentOptions& options_;
  Task task_;
  Assessment result_;
  std::vector<double> baselines_;
  std::vector<double> truth_;
  std::vector<double> predicted_;
};

}  // namespace

Assessment assess(const Pipeline& pipeline, const Tensor& x, const Tensor& y, const AssessmentOptions& options) {
  Assessor assessor(pipeline, options);
  for (const Split& split : splits_for(pipeline.task(), x, y, options)) {
    try {
      assessor.add_fold(take_split(x, y, split));
    } catch (const Error& error) {
      fail(error.kind(), "With {} of the {} rows held out for the score: {}", split.test.size(), x.size(0),
           error.what());
    }
  }
  return std::move(assessor).finish();
}

}  // namespace treadle::ml
