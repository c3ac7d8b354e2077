// The linear estimators, naive Bayes, k-means and PCA.
#include <algorithm>
#include <cmath>

#include "ml/datasets.h"
#include "support/errors.h"
#include "support/files.h"
#include "treadle/ml/kmeans/kmeans.h"
#include "treadle/ml/linear/linear_regression.h"
#include "treadle/ml/linear/logistic_regression.h"
#include "treadle/ml/pca.h"
#include "treadle/ml/preprocessing/scalers.h"
#include "treadle/ml/registry.h"
#include "treadle/ml/state.h"
#include "treadle/optim/adamw.h"
#include "treadle/optim/sgd.h"

namespace treadle::ml {
namespace {

using testing::all_close;
using testing::dataset;
using testing::numbers;

const Json& reference() {
  static const Json json = Json::read(testing::fixture("ml/estimators.json"));
  return json;
}

std::vector<double> answer(const std::string& key, const Estimator& model, const Tensor& probes) {
  if (key == "predictions") return to_doubles(model.predict(probes));
  if (key == "probabilities") return to_doubles(model.predict_probabilities(probes));
  if (key == "transformed") return to_doubles(model.transform(probes));
  if (key == "coefficients") return dynamic_cast<const LinearModel&>(model).coefficients();
  if (key == "intercepts") return dynamic_cast<const LinearModel&>(model).intercepts();
  if (key == "ratios") return dynamic_cast<const Pca&>(model).explained_variance_ratios();
  return {static_cast<double>(dynamic_cast<const KMeans&>(model).iterations())};
}

class ScikitLearn : public ::testing::TestWithParam<const char*> {};

TEST_P(ScikitLearn, GivesTheSameAnswers) {
  int cases = 0;
  for (const Json& row : reference().at("cases").array()) {
    if (row.at("name").string() != GetParam()) continue;
    ++cases;
    SCOPED_TRACE(row.at("data").string() + " " + row.at("options").dump());
    const auto& [all_x, all_y] = dataset(row.at("data").string());
    const Tensor x = all_x.slice(0, 0, row.at("rows").integer());
    const Tensor y = all_y.slice(0, 0, x.size(0));
    const int64_t rows = all_x.size(0);
    const Tensor probes = take_rows(all_x, std::vector<int64_t>{0, rows / 4, rows / 2, 3 * rows / 4});
    const auto model = make_estimator(GetParam(), tasks_of(GetParam())[0]);
    for (const auto& [name, value] : row.at("options").object()) model->set_option(name, value.string());
    EXPECT_EQ(model->fit(x, y).warnings(), std::vector<std::string>{});
    for (const auto& [key, expected] : row.at("expected").object()) {
      const std::vector<double> actual = key == "score" ? std::vector{model->score(x, y)} : answer(key, *model, probes);
      EXPECT_TRUE(all_close(actual, numbers(expected), row.at("tolerance").number())) << key;
    }
  }
  EXPECT_GT(cases, 0);
}

INSTANTIATE_TEST_SUITE_P(Estimators, ScikitLearn,
                         ::testing::Values("linear", "ridge", "lasso", "elastic-net", "logistic", "naive-bayes",
                                           "kmeans", "pca"));

/// [rows, columns] from a function of both.
template <class Function>
Tensor table(int64_t rows, int64_t columns, Function function) {
  std::vector<double> values;
  for (int64_t i = 0; i < rows * columns; ++i) values.push_back(function(i / columns, i % columns));
  return host_tensor(values, {rows, columns});
}

/// From 0 to 1, without a pattern.
double hashed(int64_t row, int64_t column) {
  uint64_t bits = (row * 1000 + column + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9;
  return static_cast<double>((bits ^ bits >> 29) >> 44) * 0x1p-20;
}

TEST(LinearRegression, RecoversAnIllConditionedPolynomial) {
  const auto power = [](int64_t row, int64_t column) { return std::pow(static_cast<double>(row) / 64, column + 1); };
  const Tensor y = table(65, 1, [&](int64_t row, int64_t /*column*/) {
    double sum = 5;
    for (int64_t column = 0; column < 8; ++column) sum += power(row, column);
    return sum;
  });
  LinearRegression model({.tolerance = 0});
  model.fit(table(65, 8, power), y);
  EXPECT_TRUE(all_close(model.coefficients(), std::vector<double>(8, 1), 1e-8));
  EXPECT_NEAR(model.intercepts()[0], 5, 1e-10);
}

TEST(LinearRegression, TakesTheShortestSolutionWhateverTheUnits) {
  // A date in seconds, a tiny column, and one column that is three times another.
  const Tensor x = table(200, 4, [](int64_t row, int64_t column) {
    if (column == 0) return 1.7e9 + 86400 * hashed(row, 0);
    return column == 1 ? 1e-6 * hashed(row, 1) : hashed(row, 2) * (column == 2 ? 1 : 3);
  });
  const Tensor y = table(200, 1, [](int64_t row, int64_t /*column*/) {
    return 8.64 * hashed(row, 0) + 2 * hashed(row, 1) + 10 * hashed(row, 2);
  });
  LinearRegression model;
  model.fit(x, y);
  const std::vector<double> expected{1e-4, 2e6, 1, 3};
  for (size_t j = 0; j < 4; ++j) EXPECT_NEAR(model.coefficients()[j] / expected[j], 1, 1e-7) << j;
  EXPECT_NEAR(model.feature_importances()[1], 2 / 20.64, 0.02);
}

TEST(LinearModels, EveryWidthOfTheVectorLoopsIsRight) {
  for (const int64_t columns : {1, 2, 3, 7, 11, 12, 13, 24, 47, 48, 49, 61}) {
    const Tensor x = table(301, columns, hashed);
    std::vector<double> weights(columns);
    std::vector<double> y(301);
    for (int64_t i = 0; i < x.count(); ++i) {
      weights[i % columns] = 1 + hashed(-1, i % columns);
      y[i / columns] += weights[i % columns] * hashed(i / columns, i % columns);
    }
    LinearRegression line;
    EXPECT_TRUE(all_close(to_doubles(line.fit(x, host_tensor(y)).predict(x)), y, 1e-11)) << columns;
    EXPECT_TRUE(all_close(line.coefficients(), weights, 1e-10)) << columns;
    Pca by_covariance({.solver = PcaSolver::covariance});
    Pca by_svd({.whiten = true, .solver = PcaSolver::full});
    by_covariance.fit(Matrix(x).as(DType::f32).tensor());
    EXPECT_TRUE(all_close(to_doubles(by_svd.inverse_transform(by_svd.fit_transform(x))), to_doubles(x), 1e-11));
    EXPECT_TRUE(all_close(by_covariance.explained_variances(), by_svd.explained_variances(), 1e-5)) << columns;
  }
}

TEST(LinearModels, SayWhatWentWrong) {
  const auto& [x, y] = dataset("wine");
  EXPECT_EQ(LogisticRegression({.max_iterations = 2}).fit(x, y).warnings(),
            std::vector<std::string>{"logistic did not converge in 2 iterations. Raise max_iter, or lower C."});
  EXPECT_EQ(Lasso({.alpha = 1e-3, .max_iterations = 1}).fit(x, y).warnings().size(), 1U);
  EXPECT_ERROR(LogisticRegression({.c = -1}).fit(x, y), "C must be a number above 0");
  EXPECT_ERROR(Lasso({.l1_ratio = 0.5}).fit(x, y), "contradicts");
  EXPECT_ERROR(LinearRegression({.penalty = Penalty::none, .alpha = 2}).fit(x, y), "penalty is none");
  const Tensor huge = table(178, 2, [](int64_t row, int64_t column) { return 1e200 * hashed(row, column); });
  for (const char* name : {"linear", "logistic", "naive-bayes", "kmeans", "pca", "standard-scaler"}) {
    EXPECT_ERROR(make_estimator(name, tasks_of(name)[0])->fit(huge, y), name, "too large");
  }
}

TEST(Training, ReachesTheMinimumOfAnotherLoss) {
  const Tensor x = StandardScaler().fit_transform(dataset("wine").x);
  const Training training{
      .optimizer = optimizer_of<optim::Sgd>(optim::SgdOptions{.learning_rate = 0.2, .momentum = 0.8}),
      .loss = std::make_shared<optim::Huber>(0.2),
      .regularizer = std::make_shared<optim::L2Penalty>(0.1),
      .epochs = 150};
  LinearRegression model({.training = training});
  model.fit(x, dataset("wine").y);
  std::vector<double> learned = model.coefficients();
  learned.push_back(model.intercepts()[0]);
  EXPECT_TRUE(all_close(learned, numbers(reference().at("validation").at("huber")), 1e-4));

  const auto loaded = restore_estimator(model.save());
  EXPECT_EQ(to_doubles(loaded->predict(x)), to_doubles(model.predict(x)));
  EXPECT_ERROR(loaded->clone()->fit(x, dataset("wine").y), "needs an optimizer");
  EXPECT_ERROR(Ridge({.training = training}).fit(x, dataset("wine").y), "Give it a regularizer");
  const Training wild{.optimizer = optimizer_of<optim::Sgd>(optim::SgdOptions{.learning_rate = 10})};
  EXPECT_ERROR(LinearRegression({.training = wild}).fit(dataset("wine").x, dataset("wine").y), "diverged");
}

TEST(Training, AgreesWithTheLogisticSolverAtAnyThreadCount) {
  for (const char* name : {"breast_cancer", "wine"}) {
    const Tensor x = StandardScaler().fit_transform(dataset(name).x);
    const Tensor& y = dataset(name).y;
    const optim::AdamWOptions adam{.learning_rate = 0.05, .weight_decay = 0};
    LogisticRegression trained({.training = Training{.optimizer = optimizer_of<optim::AdamW>(adam),
                                                     .regularizer = std::make_shared<optim::L2Penalty>(0.1),
                                                     .epochs = 200,
                                                     .batch_rows = 1000}});
    LogisticRegression solved({.c = 10 / static_cast<double>(x.size(0)), .tolerance = 1e-8});
    trained.set_threads(1).fit(x, y);
    solved.fit(x, y);
    EXPECT_TRUE(all_close(trained.coefficients(), solved.coefficients(), 2e-3)) << name;
    EXPECT_EQ(to_doubles(trained.clone()->set_threads(2).fit(x, y).predict_probabilities(x)),
              to_doubles(trained.predict_probabilities(x)));
  }
}

TEST(Pca, AFewComponentsOfManyColumnsAreTheFirstOfAll) {
  for (const double growth : {1.0, 1.05}) {  // a flat spectrum, and one over eight orders of magnitude
    const Tensor x = table(300, 200, [&](int64_t row, int64_t j) { return std::pow(growth, j) * hashed(row, j); });
    Pca few({.components = 3, .solver = PcaSolver::covariance});
    Pca all({.solver = PcaSolver::covariance});
    few.set_threads(2).fit(x);
    all.fit(x);
    EXPECT_TRUE(all_close(few.components(), {all.components().begin(), all.components().begin() + 600}, 1e-10));
    EXPECT_NEAR(few.explained_variances()[2] / all.explained_variances()[2], 1, 1e-12);
    EXPECT_EQ(to_doubles(few.clone()->set_threads(1).fit_transform(x)), to_doubles(few.transform(x)));
  }
}

TEST(KMeans, EndsWithEachCenterAtTheMeanOfItsNearestRows) {
  const Tensor x = table(5000, 3, [](int64_t row, int64_t column) { return 1e7 + hashed(row, column); });
  KMeans model({.clusters = 13, .init = KMeansStart::random, .starts = 1, .tolerance = 0});
  const std::vector<double> labels = to_doubles(model.fit(x).predict(x));
  std::vector<double> sums(39);
  double inertia = 0;
  for (int64_t row = 0; row < 5000; ++row) {
    std::vector<double> squares(13);
    const auto offset = [&](int64_t i) { return 1e7 + hashed(row, i % 3) - model.centers()[i]; };
    for (int64_t i = 0; i < 39; ++i) squares[i / 3] += offset(i) * offset(i);
    const int64_t nearest = std::ranges::min_element(squares) - squares.begin();
    ASSERT_EQ(labels[row], nearest);
    inertia += squares[nearest];
    for (int64_t i = 3 * nearest; i < 3 * nearest + 3; ++i) sums[i] += offset(i);
  }
  for (const double sum : sums) EXPECT_NEAR(sum, 0, 1e-5);
  EXPECT_NEAR(model.inertia(), inertia, 1e-8);
}

TEST(KMeans, FillsEmptyClustersOrSaysThatItCannot) {
  const Tensor x = table(60, 1, [](int64_t row, int64_t /*column*/) { return 0.1 * std::max<double>(row - 56, 0); });
  KMeans enough({.clusters = 4, .init = KMeansStart::random, .starts = 1});
  EXPECT_TRUE(enough.fit(x).warnings().empty());
  EXPECT_NEAR(enough.inertia(), 0, 1e-12);
  EXPECT_EQ(KMeans({.clusters = 6}).fit(x).warnings(),
            std::vector<std::string>{
                "kmeans: 2 of the 6 clusters are empty, since x has too few distinct rows. Lower n_clusters."});
  EXPECT_ERROR(KMeans({.clusters = 61}).fit(x), "60 rows cannot make 61 clusters");
  EXPECT_ERROR(Pca({.components = 2}).fit(x), "at most 1 components");
}

}  // namespace
}  // namespace treadle::ml
