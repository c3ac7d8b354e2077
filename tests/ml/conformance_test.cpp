// What every estimator must do. Each registered one needs a row.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ml/datasets.h"
#include "support/errors.h"
#include "treadle/ml/pipeline.h"
#include "treadle/ml/registry.h"
#include "treadle/ml/state.h"

namespace treadle::ml {
namespace {

using testing::Dataset;

struct Row {
  std::string name;
  Task task;
  Settings settings;  // to keep it quick, or to reach another path
};

const std::vector<Row> rows{
    {"pipeline", Task::classify},
    {"pipeline", Task::cluster},
    {"tree", Task::classify},
    {"tree", Task::regress},
    {"forest", Task::classify, {{"n_estimators", "10"}}},
    {"forest", Task::regress, {{"n_estimators", "10"}}},
    {"boosting", Task::classify, {{"max_iter", "10"}, {"max_features", "0.7"}, {"early_stopping", "true"}}},
    {"boosting", Task::regress, {{"max_iter", "30"}}},
    {"knn", Task::classify},
    {"knn", Task::regress, {{"algorithm", "brute"}, {"weights", "distance"}}},
    {"svm", Task::classify},
    {"svm", Task::classify, {{"kernel", "linear"}}},
    {"svm", Task::regress},
    {"linear", Task::regress},
    {"ridge", Task::regress},
    {"lasso", Task::regress, {{"alpha", "0.01"}}},
    {"elastic-net", Task::regress, {{"alpha", "0.01"}, {"positive", "true"}}},
    {"logistic", Task::classify},
    {"logistic", Task::classify, {{"penalty", "l1"}, {"class_weight", "balanced"}}},
    {"pca", Task::transform},
    {"pca", Task::transform, {{"n_components", "2"}, {"svd_solver", "randomized"}, {"whiten", "true"}}},
    {"naive-bayes", Task::classify},
    {"kmeans", Task::cluster, {{"n_clusters", "3"}}},
    {"kmeans", Task::cluster, {{"init", "random"}, {"n_init", "2"}}},
    {"baseline", Task::classify},
    {"baseline", Task::regress},
    {"standard-scaler", Task::transform},
    {"min-max-scaler", Task::transform, {{"feature_range", "(-1, 1)"}, {"clip", "True"}}},
    {"robust-scaler", Task::transform},
    {"imputer", Task::transform, {{"strategy", "median"}, {"add_indicator", "true"}}},
    {"one-hot", Task::transform, {{"columns", "3"}, {"handle_unknown", "ignore"}}},
};

std::unique_ptr<Estimator> build(const Row& row, const Settings& settings) {
  if (row.name != "pipeline") return make_estimator(row.name, row.task, settings);
  auto pipeline = std::make_unique<Pipeline>();
  pipeline->add(make_estimator("imputer", Task::transform)).add(make_estimator("standard-scaler", Task::transform));
  pipeline->add(make_estimator(row.task == Task::cluster ? "kmeans" : "logistic", row.task)).set_options(settings);
  return pipeline;
}

/// Three noisy groups, with labels that are neither whole nor in order. The last column has four values.
Dataset groups(Task task, int64_t count = 150, int64_t columns = 4) {
  const std::vector<double> labels{7, -2.5, 100};
  std::vector<double> x;
  std::vector<double> y;
  uint64_t random = count;
  for (int64_t row = 0; row < count; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      random = random * 6364136223846793005 + 1442695040888963407;
      const double noise = static_cast<double>(random >> 59) / 16;  // exact in f32
      x.push_back(column == columns - 1 ? std::floor(2 * noise) : noise + (row % 3 == column ? 1.5 : 0));
    }
    y.push_back(task == Task::regress ? 3 * x[row * columns] - x[row * columns + 1] + 0.1 * static_cast<double>(row % 5)
                                      : labels[row % 3]);
  }
  return {host_tensor(x, {count, columns}), host_tensor(y)};
}

Tensor with_value(const Tensor& tensor, int64_t index, double value) {
  std::vector<double> values = to_doubles(tensor);
  values[index] = value;
  return host_tensor(values, tensor.shape());
}

/// All that it says about `x`.
std::vector<double> answers(const Estimator& estimator, const Tensor& x) {
  std::vector<double> all;
  const auto append = [&](const Tensor& values) {
    EXPECT_EQ(values.size(0), x.size(0));
    for (const double value : to_doubles(values)) all.push_back(value);
  };
  if (estimator.task() != Task::transform) append(estimator.predict(x));
  if (estimator.traits().has_probabilities) append(estimator.predict_probabilities(x));
  if (estimator.traits().transforms) append(estimator.transform(x));
  for (const double share : estimator.feature_importances()) all.push_back(share);
  return all;
}

bool all_finite(const std::vector<double>& values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

class Conformance : public ::testing::TestWithParam<size_t> {
 protected:
  std::unique_ptr<Estimator> make() const {
    std::unique_ptr<Estimator> made = build(row, row.settings);
    made->set_seed(3).set_threads(1);
    return made;
  }

  const Row& row = rows[GetParam()];
  const Dataset data = groups(row.task);
  const std::unique_ptr<Estimator> estimator = make();
  const Traits traits = estimator->traits();
};

TEST_P(Conformance, UnfittedUseIsAnError) {
  EXPECT_ERROR(answers(*estimator, data.x), "not fitted");
  EXPECT_ERROR(estimator->score(data.x, data.y), "not fitted");
  EXPECT_ERROR(estimator->feature_importances(), "not fitted");
  EXPECT_ERROR(estimator->save(), "not fitted");
  EXPECT_ERROR(answers(*estimator->fit(data.x, data.y).clone(), data.x), "not fitted");
}

TEST_P(Conformance, WrongShapesAreErrors) {
  EXPECT_ERROR(estimator->fit(data.y, data.y), "[rows, columns]");
  EXPECT_ERROR(estimator->fit(data.x.slice(0, 0, 0), data.y.slice(0, 0, 0)), "at least one row");
  if (is_supervised(row.task)) {
    EXPECT_ERROR(estimator->fit(data.x, data.y.slice(0, 0, 149)), "150 rows", "149");
    EXPECT_ERROR(estimator->fit(data.x), "needs a target");
  }
  estimator->fit(data.x, data.y);
  EXPECT_ERROR(answers(*estimator, groups(row.task, 150, 5).x), "5 columns", "fitted on 4");
  EXPECT_EQ(answers(*estimator, data.x.slice(0, 0, 0)), estimator->feature_importances());
}

TEST_P(Conformance, NonFiniteInputIsRefusedAndLosesNothing) {
  const std::vector<double> before = answers(estimator->fit(data.x, data.y), data.x);
  const Tensor infinite = with_value(data.x, 9, -INFINITY);
  const Tensor missing = with_value(data.x, 9, NAN);
  EXPECT_ERROR(estimator->fit(infinite, data.y), "infinite in row 2, column 1");
  EXPECT_ERROR(answers(*estimator, infinite), "infinite in row 2, column 1");
  if (is_supervised(row.task)) {
    EXPECT_ERROR(estimator->fit(data.x, with_value(data.y, 5, NAN)), "y is nan in row 5");
  }
  if (!traits.takes_missing) {
    EXPECT_ERROR(estimator->fit(missing, data.y), "missing (NaN) in row 2, column 1");
    EXPECT_ERROR(answers(*estimator, missing), "missing (NaN) in row 2, column 1");
  }
  EXPECT_EQ(answers(*estimator, data.x), before);
  if (!traits.takes_missing) return;
  const std::vector<double> values = answers(estimator->fit(missing, data.y), missing);
  // A scaler hands the missing value on.
  EXPECT_LE(std::ranges::count_if(values, [](double value) { return !std::isfinite(value); }),
            row.task == Task::transform ? 1 : 0);
}

TEST_P(Conformance, OneClassOrOneValue) {
  const Tensor y = host_tensor(std::vector<double>(150, 4));
  if (traits.needs_two_classes) {
    EXPECT_ERROR(estimator->fit(data.x, y), "only one class");
    return;
  }
  EXPECT_TRUE(all_finite(answers(estimator->fit(data.x, y), data.x)));
  if (is_supervised(row.task)) {
    EXPECT_TRUE(testing::all_close(to_doubles(estimator->predict(data.x)), to_doubles(y), 0.03));
  }
}

TEST_P(Conformance, ConstantColumnsDoNoHarm) {
  std::vector<double> values = to_doubles(data.x);
  for (size_t i = 3; i < values.size(); i += 4) values[i] = 0.1;
  const Tensor x = host_tensor(values, data.x.shape());
  EXPECT_TRUE(all_finite(answers(estimator->fit(x, data.y), x)));
  if (is_supervised(row.task)) {
    const double score = estimator->score(x, data.y);
    EXPECT_NEAR(score, make()->fit(data.x, data.y).score(data.x, data.y), 0.1);
    EXPECT_GT(score, row.name == "baseline" ? -1e-9 : 0.7);
  }
  const Tensor flat = host_tensor(std::vector<double>(600, 0.1), data.x.shape());
  EXPECT_TRUE(all_finite(answers(estimator->fit(flat, data.y), flat)));
}

TEST_P(Conformance, ARefitForgetsTheFirstFit) {
  const Dataset other = groups(row.task, 90, 6);
  std::vector<double> two_values(90);
  for (size_t i = 0; i < two_values.size(); i += 3) two_values[i] = 1;
  estimator->fit(other.x, host_tensor(two_values)).fit(data.x, data.y);
  EXPECT_EQ(answers(*estimator, data.x), answers(make()->fit(data.x, data.y), data.x));
  EXPECT_EQ(answers(*estimator, data.x), answers(estimator->clone()->fit(data.x, data.y), data.x));
}

TEST_P(Conformance, ThreadsChangeNoBit) {
  const Dataset large = groups(row.task, 2500);
  const std::vector<double> expected = answers(estimator->fit(large.x, large.y), large.x);
  for (const int threads : {2, 5}) {
    EXPECT_EQ(answers(make()->set_threads(threads).fit(large.x, large.y), large.x), expected) << threads;
  }
}

TEST_P(Conformance, SavesAndLoads) {
  const State state = estimator->fit(data.x, data.y).save();
  const std::unique_ptr<Estimator> loaded = restore_estimator(state);
  EXPECT_EQ(answers(*loaded, data.x), answers(*estimator, data.x));
  EXPECT_EQ(loaded->settings(), estimator->settings());
  EXPECT_EQ(loaded->classes(), estimator->classes());
  for (size_t i = 0; i < state.tensors.size(); ++i) {
    State damaged = state;
    damaged.tensors[i].second = damaged.tensors[i].second.unsqueeze(0);
    EXPECT_ERROR(restore_estimator(damaged), "must be") << state.tensors[i].first;
  }
}

TEST_P(Conformance, TakesSinglePrecisionStridesAndKeepsNoViewOfThem) {
  const std::vector<double> expected = answers(make()->fit(data.x, data.y), data.x);
  const Tensor single = Matrix(data.x).as(DType::f32).tensor();
  estimator->fit(single, data.y);
  single.write(std::vector<float>(600));
  EXPECT_TRUE(testing::all_close(answers(*estimator, Matrix(data.x).as(DType::f32).tensor()), expected, 1e-4));
  const Tensor strided = host_tensor(to_doubles(data.x.transpose(0, 1)), {4, 150}).transpose(0, 1);
  EXPECT_EQ(answers(estimator->fit(strided, data.y), strided), expected);
}

TEST_P(Conformance, AnswersHaveTheirForm) {
  const std::vector<double> shares = estimator->fit(data.x, data.y).feature_importances();
  if (!shares.empty()) {
    EXPECT_EQ(shares.size(), 4U);
    EXPECT_NEAR(std::accumulate(shares.begin(), shares.end(), 0.0), 1, 1e-12);
  }
  if (row.task == Task::classify) {
    EXPECT_EQ(estimator->classes(), (std::vector<double>{-2.5, 7, 100}));
  }
  if (!traits.has_probabilities) {
    EXPECT_ERROR(estimator->predict_probabilities(data.x), "probabilities");
    return;
  }
  const std::vector<double> probabilities = to_doubles(estimator->predict_probabilities(data.x));
  ASSERT_EQ(probabilities.size(), 450U);
  EXPECT_GE(std::ranges::min(probabilities), 0);
  for (size_t i = 0; i < probabilities.size(); i += 3) {
    EXPECT_NEAR(probabilities[i] + probabilities[i + 1] + probabilities[i + 2], 1, 1e-6);
  }
}

TEST_P(Conformance, OptionsAreCheckedAndReadBack) {
  const Settings settings = estimator->settings();
  EXPECT_EQ(build(row, settings)->settings(), settings);
  EXPECT_EQ(estimator->clone()->settings(), settings);
  for (const auto& setting : settings) {
    EXPECT_ERROR(estimator->set_option("colour", "1"), "no option \"colour\"", setting.first);
    EXPECT_ERROR(estimator->set_option(setting.first, "purple"), setting.first, "must be", "\"purple\"");
  }
  EXPECT_EQ(estimator->settings(), settings);
}

std::string row_name(const ::testing::TestParamInfo<size_t>& index) {
  std::string text = rows[index.param].name + "_" + std::string(name(rows[index.param].task));
  std::ranges::replace(text, '-', '_');
  return text + "_" + std::to_string(index.param);
}

INSTANTIATE_TEST_SUITE_P(Estimators, Conformance, ::testing::Range<size_t>(0, rows.size()), row_name);

TEST(Registry, EveryEstimatorHasARow) {
  for (const Traits& traits : registered_estimators()) {
    const auto covers = [&](const Row& row) { return row.name == traits.name && row.task == traits.task; };
    EXPECT_TRUE(std::ranges::any_of(rows, covers)) << traits.name;
  }
}

TEST(Registry, ErrorsListTheChoices) {
  EXPECT_ERROR(make_estimator("oracle", Task::classify), "\"oracle\" is no estimator", "baseline");
  EXPECT_ERROR(make_estimator("baseline", Task::cluster), "not to cluster");
  EXPECT_ERROR(register_estimator([] { return make_estimator("baseline", Task::regress); }), "already registered");
}

}  // namespace
}  // namespace treadle::ml
