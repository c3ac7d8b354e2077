// Trees, forests, boosting, neighbours and SVMs: beside scikit-learn, and on what its data sets do not reach.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ml/datasets.h"
#include "support/errors.h"
#include "support/files.h"
#include "treadle/base/error.h"
#include "treadle/base/file.h"
#include "treadle/ml/boosting.h"
#include "treadle/ml/forest.h"
#include "treadle/ml/neighbors.h"
#include "treadle/ml/registry.h"
#include "treadle/ml/state.h"
#include "treadle/ml/statistics.h"
#include "treadle/ml/svm.h"
#include "treadle/ml/trees/draws.h"

namespace treadle::ml {
namespace {

using testing::all_close;
using testing::Dataset;
using testing::numbers;

/// As `load` in the fixture's script.
Tensor changed(const Tensor& x, const std::string& changes) {
  const auto has = [&](const char* word) { return changes.find(word) != std::string::npos; };
  const Matrix matrix = has("single") ? Matrix(x).as(DType::f32) : Matrix(x);
  const bool gaps = has("gaps");
  std::vector<double> values(x.count());
  for (int64_t column = 0; column < matrix.columns(); ++column) {
    const std::vector<double> old = matrix.column(column);
    const double centre = has("scaled") ? mean_of(old) : 0;
    const double scale = has("scaled") ? std::sqrt(variance_of(old)) + 1e-3 : 1;
    for (int64_t row = 0; row < matrix.rows(); ++row) {
      values[row * matrix.columns() + column] =
          gaps && (7 * row + 3 * column) % 11 == 0 ? NAN : (old[row] - centre) / scale;
    }
  }
  if (has("binary")) std::ranges::transform(values, values.begin(), [](double value) { return value > 0; });
  return host_tensor(values, x.shape());
}

struct Fold {
  std::unique_ptr<Estimator> model;
  Dataset held;
};

Fold fit_fold(const Json& example, const Tensor& x, int64_t fold) {
  const std::string& data = example.at("data").string();
  const Tensor& y = testing::dataset(data).y;
  std::vector<int64_t> kept;
  std::vector<int64_t> held;
  for (int64_t row = 0; row < x.size(0); ++row) (row % 5 == fold ? held : kept).push_back(row);
  auto model = make_estimator(example.at("name").string(), data == "diabetes" ? Task::regress : Task::classify);
  for (const auto& [name, value] : example.at("settings").object()) model->set_option(name, value.string());
  model->set_threads(1).fit(take_rows(x, kept), take_rows(y, kept));
  return {std::move(model), {take_rows(x, held), take_rows(y, held)}};
}

void expect_answers(const Json& example, const Fold& fold) {
  const Estimator& model = *fold.model;
  const double tolerance = example.at("name").string() == "svm" ? 2e-4 : 1e-5;
  const auto expect = [&](const char* key, const std::vector<double>& actual) {
    EXPECT_TRUE(all_close(actual, numbers(example.at(key)), tolerance)) << key;
  };
  const int64_t rows = fold.held.x.size(0);
  std::vector<int64_t> some;
  for (int64_t row = 0; row < rows; row += rows / 12) some.push_back(row);
  const Tensor few = take_rows(fold.held.x, some);
  expect("predictions", to_doubles(model.predict(fold.held.x)));
  if (model.traits().has_probabilities) expect("probabilities", to_doubles(model.predict_probabilities(few)));
  if (example.find("importances") != nullptr) expect("importances", model.feature_importances());
  if (example.find("decisions") != nullptr) {
    expect("decisions", to_doubles(dynamic_cast<const SupportVectorMachine&>(model).decision_function(few)));
  }
  if (const Json* steps = example.find("steps")) {
    const std::vector<int64_t>& taken = dynamic_cast<const SupportVectorMachine&>(model).steps();
    EXPECT_LE(std::accumulate(taken.begin(), taken.end(), 0.0), 2 * numbers(*steps)[0]);
  }
}

class BesideScikitLearn : public ::testing::TestWithParam<std::string> {};

TEST_P(BesideScikitLearn, AnswersOrScoresAgree) {
  const Json examples = Json::parse(read_file(testing::fixture("ml/nonlinear.json")), "nonlinear.json");
  int checked = 0;
  for (const Json& example : examples.array()) {
    if (example.at("name").string() != GetParam()) continue;
    ++checked;
    SCOPED_TRACE(example.at("data").string() + " " + example.at("settings").dump());
    const Tensor x = changed(testing::dataset(example.at("data").string()).x, example.at("changes").string());
    if (example.find("score") == nullptr) {
      expect_answers(example, fit_fold(example, x, 0));
      continue;
    }
    double score = 0;
    for (int64_t index = 0; index < 5; ++index) {
      const Fold fold = fit_fold(example, x, index);
      score += fold.model->score(fold.held.x, fold.held.y) / 5;
    }
    // Three deviations, and one of iris's rows.
    EXPECT_NEAR(score, example.at("score").number(), 3 * example.at("spread").number() + 0.007);
  }
  EXPECT_GT(checked, 5);
}

INSTANTIATE_TEST_SUITE_P(Nonlinear, BesideScikitLearn, ::testing::Values("tree", "forest", "boosting", "knn", "svm"));

Tensor column(const std::vector<double>& values) { return host_tensor(values, {std::ssize(values), 1}); }

/// Values from 0 to 1.
std::vector<double> uniform(int64_t count, uint64_t seed) {
  Draws draws(seed);
  std::vector<double> values(count);
  for (double& value : values) value = static_cast<double>(draws.next() >> 11) * 0x1p-53;
  return values;
}

TEST(Trees, LearnFromMissingnessAlone) {
  std::vector<double> x(100, 3);
  std::vector<double> y(100);
  for (size_t row = 0; row < 100; row += 3) x[row] = NAN, y[row] = 1;
  for (const char* name : {"tree", "forest", "boosting"}) {
    const auto model = restore_estimator(make_estimator(name, Task::classify)->fit(column(x), host_tensor(y)).save());
    EXPECT_EQ(to_doubles(model->predict(column({NAN, 3, -1e308, 1e308}))), (std::vector<double>{1, 0, 0, 0})) << name;
  }
}

TEST(Trees, SendAnUnforeseenMissingValueToTheLargerSide) {
  for (const double cut : {30, 70}) {
    std::vector<double> x(100);
    std::iota(x.begin(), x.end(), 0);
    std::vector<double> y(100);
    std::ranges::transform(x, y.begin(), [&](double value) { return value >= cut; });
    for (const char* name : {"tree", "boosting"}) {
      const Tensor answer = make_estimator(name, Task::classify)->fit(column(x), host_tensor(y)).predict(column({NAN}));
      EXPECT_EQ(to_doubles(answer)[0], cut < 50 ? 1 : 0) << name;
    }
  }
}

TEST(Trees, TellNeighbouringDoublesApart) {
  const Tensor x = column({std::nextafter(1.0, 2), 1, 1.7e9 + 1, 1.7e9, -1.7e308, 1.7e308, -5e-324, 0, 5e-324});
  const std::vector<double> y{1, 2, 3, 4, 5, 6, 7, 8, 9};
  EXPECT_EQ(to_doubles(DecisionTreeRegressor().fit(x, host_tensor(y)).predict(x)), y);
  HistGradientBoostingRegressor boosting({.learning_rate = 1, .min_samples_leaf = 1});
  EXPECT_TRUE(all_close(to_doubles(boosting.fit(x, host_tensor(y)).predict(x)), y, 1e-9));
}

TEST(Trees, TakeASplitThatGainsOnlyLater) {
  const Tensor x = host_tensor(std::vector<double>{0, 0, 0, 1, 1, 0, 1, 1}, {4, 2});
  const Tensor y = host_tensor(std::vector<double>{0, 1, 1, 0});
  EXPECT_EQ(DecisionTreeClassifier({.max_features = 1}).fit(x, y).score(x, y), 1);
}

TEST(Trees, ACountOfFeaturesIsNotAFraction) {
  const Dataset& wine = testing::dataset("wine");
  const auto shares = [&](const char* text) {
    return make_estimator("tree", Task::classify, {{"max_features", text}})->fit(wine.x, wine.y).feature_importances();
  };
  EXPECT_EQ(shares("1.0"), shares("13"));
  EXPECT_NE(shares("1.0"), shares("1"));
  EXPECT_ERROR(shares("1.5"), "max_features must be");
}

TEST(Forest, TheSeedDecides) {
  const Dataset& wine = testing::dataset("wine");
  const auto shares = [&](uint64_t seed) {
    return RandomForestClassifier({.trees = 5, .seed = seed}).fit(wine.x, wine.y).feature_importances();
  };
  EXPECT_EQ(shares(1), shares(1));
  EXPECT_NE(shares(1), shares(2));
}

// Enough rows for several tasks in every step, and enough columns for two slices of a histogram.
TEST(Boosting, LargeDataGivesTheMeansOfItsGroupsAtAnyThreadCount) {
  constexpr int64_t rows = 70'000;
  constexpr int64_t columns = 66;
  std::vector<float> x(rows * columns);
  std::vector<double> y = uniform(rows, 1);
  std::vector<std::vector<double>> groups(4);
  for (int64_t row = 0; row < rows; ++row) {
    x[row * columns] = row % 2 == 0 ? 0 : 1;
    x[row * columns + 65] = row % 7 < 2 ? 0 : 1;
    y[row] += 3 * x[row * columns] + 10 * x[row * columns + 65];
    groups[row % 2 + (row % 7 < 2 ? 0 : 2)].push_back(y[row]);
  }
  const Tensor table = host_tensor(x, {rows, columns});
  std::vector<double> means;
  std::ranges::transform(groups, std::back_inserter(means), mean_of);
  HistGradientBoostingRegressor model({.learning_rate = 1, .max_iterations = 1, .early_stopping = EarlyStopping::off});
  const Tensor four = table.slice(0, 0, 4);
  const std::vector<double> alone = to_doubles(model.set_threads(1).fit(table, host_tensor(y)).predict(four));
  EXPECT_TRUE(all_close(alone, means, 1e-8));
  EXPECT_EQ(to_doubles(model.set_threads(3).fit(table, host_tensor(y)).predict(four)), alone);
  EXPECT_NEAR(model.feature_importances()[65], 1000.0 / 49 / (1000.0 / 49 + 9.0 / 4), 0.005);  // shares of the variance
}

TEST(Boosting, StopsEarlyOnNoiseAboveTenThousandRows) {
  HistGradientBoostingRegressor model({.max_iterations = 40});
  model.set_threads(1).fit(column(uniform(10'001, 1)), host_tensor(uniform(10'001, 2)));
  EXPECT_LT(model.iterations(), 25);
  EXPECT_GE(model.iterations(), 10);
  model.fit(column(uniform(10'001, 1)), host_tensor(uniform(10'001, 1)));
  EXPECT_EQ(model.iterations(), 40);
  model.fit(column(uniform(10'000, 1)), host_tensor(uniform(10'000, 2)));
  EXPECT_EQ(model.iterations(), 40);
  model.set_option("early_stopping", "true");
  EXPECT_ERROR(model.fit(column({1, 2}), column({1, 2})), "holds out none of 2 rows");
}

// Two tight clusters far apart: within one, f32 cannot tell the distances apart. Whole numbers give exact ties.
TEST(Neighbors, TheScanIsAsExactAsTheTree) {
  for (const bool whole : {false, true}) {
    std::vector<double> x = uniform(700 * 5, 1);
    for (size_t i = 0; i < x.size(); ++i) x[i] = (whole ? std::floor(3 * x[i]) : x[i]) + (i / 5 % 2 == 0 ? 1e7 : 0);
    x.back() = 1e40;
    const Tensor all = host_tensor(x, {700, 5});
    const auto predict = [&](NeighborSearch algorithm) {
      KNeighborsRegressor model({.neighbors = 3, .algorithm = algorithm});
      return to_doubles(model.fit(all.slice(0, 0, 501), host_tensor(uniform(501, 2))).predict(all));
    };
    EXPECT_EQ(predict(NeighborSearch::brute), predict(NeighborSearch::kd_tree));
  }
}

TEST(Neighbors, ACoincidingRowTakesAllTheWeight) {
  KNeighborsRegressor model({.neighbors = 3, .weights = NeighborWeights::distance});
  EXPECT_EQ(to_doubles(model.fit(column({0, 0, 1}), column({2, 4, 100})).predict(column({0})))[0], 3);
  EXPECT_ERROR(model.fit(column({0, 1}), column({2, 4})), "n_neighbors is 3", "only 2 rows");
}

TEST(Svm, ShrinkingTheCacheAndThreadsChangeOnlyTheTime) {
  constexpr int64_t rows = 3000;
  const std::vector<double> x = uniform(rows * 12, 1);
  std::vector<double> y = uniform(rows, 2);
  for (int64_t row = 0; row < rows; ++row) y[row] = x[row * 12] + x[row * 12 + 1] + 0.3 * y[row] > 1.15 ? 1 : 0;
  const Tensor table = host_tensor(x, {rows, 12});
  const auto decisions = [&](const SvmOptions& options, int threads) {
    SVC model(options);
    model.set_threads(threads).fit(table, host_tensor(y));
    return to_doubles(model.decision_function(table.slice(0, 0, 200)));
  };
  const std::vector<double> usual = decisions({.c = 10, .tolerance = 1e-5}, 1);
  EXPECT_EQ(decisions({.c = 10, .tolerance = 1e-5, .cache_megabytes = 0.5}, 2), usual);
  EXPECT_TRUE(all_close(decisions({.c = 10, .tolerance = 1e-5, .shrinking = false}, 1), usual, 1e-4));
}

TEST(Svm, SaysWhenItStopsShort) {
  const Dataset& wine = testing::dataset("wine");
  EXPECT_TRUE(SVC().fit(wine.x, wine.y).warnings().empty());
  const std::vector<std::string> warnings = SVC({.max_iterations = 3}).fit(wine.x, wine.y).warnings();
  ASSERT_EQ(warnings.size(), 1U);
  EXPECT_TRUE(warnings[0].starts_with("svm did not converge in 3 steps"));
}

/// Loads the state with one element changed, and predicts if that is allowed. Returns whether it was refused.
bool refuses(State state, size_t tensor, int64_t index, double value, const Tensor& x) {
  Tensor& victim = state.tensors[tensor].second;
  const auto change = [&](auto values) {
    values[index] = static_cast<typename decltype(values)::value_type>(value);
    return host_tensor(values, victim.shape());
  };
  if (victim.dtype() == DType::f64) victim = change(victim.read<double>());
  if (victim.dtype() == DType::i64) victim = change(victim.read<int64_t>());
  if (victim.dtype() == DType::i32) victim = change(victim.read<int32_t>());
  try {
    restore_estimator(state)->set_threads(1).predict(x);
    return false;
  } catch (const Error&) {
    return true;
  }
}

TEST(DamagedModels, NeitherCrashNorLoop) {
  const Dataset& iris = testing::dataset("iris");
  const std::vector<std::pair<std::string, Settings>> kinds{{"forest", {{"n_estimators", "2"}, {"max_depth", "2"}}},
                                                            {"boosting", {{"max_iter", "1"}}},
                                                            {"knn", {}},
                                                            {"svm", {}}};
  for (const auto& [name, settings] : kinds) {
    const State state = make_estimator(name, Task::classify, settings)->fit(iris.x, iris.y).save();
    for (size_t i = 0; i < state.tensors.size(); ++i) {
      const auto& [part, tensor] = state.tensors[i];
      for (int64_t index = 0; index < std::min<int64_t>(tensor.count(), 24); ++index) {
        SCOPED_TRACE(name + " " + part + " " + std::to_string(index));
        for (const double value : {-2, 0, 1, 4}) refuses(state, i, index, value, iris.x.slice(0, 45, 55));
        if (part.ends_with("links") && index % 3 == 2) continue;  // a flag
        EXPECT_TRUE(refuses(state, i, index, tensor.dtype() == DType::f64 ? NAN : 2e9, iris.x));
      }
    }
  }
}

}  // namespace
}  // namespace treadle::ml
