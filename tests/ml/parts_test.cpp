// Steps inside the estimators whose faults a good final score would hide, each against its plain definition.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ml/datasets.h"
#include "treadle/ml/boosting.h"
#include "treadle/ml/boosting/bins.h"
#include "treadle/ml/boosting/scores.h"
#include "treadle/ml/decompositions.h"
#include "treadle/ml/forest.h"
#include "treadle/ml/kmeans/seeding.h"
#include "treadle/ml/linear/linear_regression.h"
#include "treadle/ml/linear/logistic_regression.h"
#include "treadle/ml/numpy_random.h"
#include "treadle/ml/pca.h"
#include "treadle/ml/svm.h"
#include "treadle/ml/svm/kernel_cache.h"

namespace treadle::ml {
namespace {

using testing::all_close;
using testing::dataset;
using Doubles = std::vector<double>;

Tensor column(const Doubles& values) { return host_tensor(values, {std::ssize(values), 1}); }

Doubles uniform(int64_t count, uint64_t seed = 1) {
  Doubles values(count);
  std::ranges::generate(values, [random = NumpyRandom(seed)]() mutable { return random.uniform(); });
  return values;
}

TEST(Bins, LieBetweenFewValuesOrAtNumPysQuantiles) {
  const auto edges = [](const Doubles& values, int most) {
    std::vector<uint32_t> rows(values.size());
    std::iota(rows.begin(), rows.end(), 0);
    ThreadPool pool(1);
    Doubles found = find_bin_edges(Matrix(column(values)), rows, most, pool)[0];
    found.pop_back();  // the largest double
    return found;
  };
  EXPECT_EQ(edges({1, 1, 1, 1, NAN, 7, 3}, 3), (Doubles{2, 5}));
  EXPECT_EQ(edges({1, 2, 3, 4, 5, 6}, 3), (Doubles{2.5, 4.5}));
  EXPECT_EQ(edges({1, 2, 3, 4}, 3), (Doubles{2, 3}));
  EXPECT_EQ(edges({1, 1, 1, 1, 1, 1, 1, 2, 3, 4}, 3), Doubles{1});
}

TEST(BoostingScores, StartAtTheWeightedSharesAndMeasureTheirLoss) {
  ThreadPool pool(1);
  const std::vector<uint32_t> rows{0, 1, 2};
  const Matrix x(column({0, 0, 0}));
  const auto start = [&](const Examples& examples, const Doubles& weights) {
    Scores scores(examples, rows, weights);
    Doubles found = scores.best_constants();
    scores.start_from(found);
    found.push_back(scores.mean_loss(pool));
    return found;
  };
  const auto entropy = [](const Doubles& shares) {
    double sum = 0;
    for (const double share : shares) sum -= share * std::log(share);
    return sum;
  };
  const double two = std::log(2);
  EXPECT_TRUE(all_close(start({x, {1, 2, 6}}, {}), {3, (4 + 1 + 9) / 6.0}, 1e-15));
  EXPECT_TRUE(all_close(start({x, {}, {0, 1, 1}}, {1, 2}), {2 * two, entropy({0.2, 0.8})}, 1e-15));
  EXPECT_TRUE(all_close(start({x, {}, {0, 0, 1}}, {1, 1}), {-two, entropy({1.0 / 3, 2.0 / 3})}, 1e-15));
  EXPECT_TRUE(
      all_close(start({x, {}, {0, 1, 2}}, {1, 2, 4}), {-two, 0, two, entropy({1.0 / 7, 2.0 / 7, 4.0 / 7})}, 1e-14));
}

TEST(Boosting, StopsWhenPatienceEndsAndKeepsARowOfEachClass) {
  // No split is possible, so the held-out loss never moves.
  BoostingOptions options{
      .early_stopping = EarlyStopping::on, .validation_fraction = 0.9, .patience = 3, .tolerance = 0};
  HistGradientBoostingClassifier model(options);
  const Tensor x = column(Doubles(21));
  Doubles y(21);
  y[4] = 1;
  model.fit(x, host_tensor(y));
  EXPECT_EQ(model.iterations(), 3);
  EXPECT_NEAR(to_doubles(model.predict_probabilities(x))[1], 1.0 / 3, 1e-6) << "18 of the 20 are held out.";

  // Each step takes three quarters off a held-out loss that starts near 1/8: 0.094, 0.023, 0.006, ...
  Doubles halves(400);
  std::fill_n(halves.begin(), 200, 1);
  options = {.learning_rate = 0.5, .early_stopping = EarlyStopping::on, .patience = 1, .tolerance = 0.01};
  HistGradientBoostingRegressor falling(options);
  falling.fit(column(halves), host_tensor(halves));
  EXPECT_EQ(falling.iterations(), 3);
}

TEST(Boosting, BinsOverTwoHundredThousandRowsByASample) {
  const Doubles x = uniform(250'000);
  Doubles y(x.size());
  std::ranges::transform(x, y.begin(), [](double value) { return value > 0.5; });
  HistGradientBoostingRegressor model(
      {.learning_rate = 1, .max_iterations = 1, .max_bins = 2, .early_stopping = EarlyStopping::off});
  model.fit(column(x), host_tensor(y));
  EXPECT_TRUE(all_close(to_doubles(model.predict(column({0.495, 0.505}))), {0, 1}, 0.01));
}

TEST(Trees, SplitAtExactlyTheirLeastCounts) {
  const auto nodes = [](const TreeOptions& options, const Doubles& x = {1, 2, 3, 4}) {
    DecisionTreeRegressor tree(options);
    tree.fit(column(x), column({0, 0, 1, 1}));
    return tree.trees()[0].nodes.size();
  };
  for (const Doubles& x : {Doubles{1, 2, 3, 4}, {0, 0, 1, 1}}) {
    EXPECT_EQ(nodes({.min_samples_split = 4, .min_samples_leaf = 2, .min_weight_fraction_leaf = 0.5}, x), 3U);
    EXPECT_EQ(nodes({.min_impurity_decrease = 0.25}, x), 3U);
  }
  EXPECT_EQ(nodes({.min_samples_split = 5}), 1U);
  EXPECT_EQ(nodes({.min_impurity_decrease = 0.26}), 1U);
  EXPECT_EQ(nodes({.min_weight_fraction_leaf = 0.3}, {0, 0, 0, 1}), 1U);
  EXPECT_EQ(nodes({.min_weight_fraction_leaf = 0.3}, {0, 1, 1, 1}), 1U);
}

TEST(Forest, RulesAndFractionsStandForCounts) {
  const auto& [x, y] = dataset("breast_cancer");  // 569 rows of 30 columns
  const auto shares = [&](Portion features, Portion samples) {
    const TreeOptions tree{.max_features = features};
    return RandomForestClassifier({.trees = 2, .tree = tree, .max_samples = samples}).fit(x, y).feature_importances();
  };
  EXPECT_EQ(shares(PortionRule::sqrt, 0.1), shares(5, 56));
  EXPECT_EQ(shares(PortionRule::log2, PortionRule::sqrt), shares(4, 23));
  EXPECT_EQ(shares(0.01, 0.1), shares(1, 56));
  EXPECT_EQ(shares(99, 56), shares(PortionRule::all, 56));
}

TEST(KMeans, SeedsAsGreedyPlusPlusIsDefined) {
  constexpr int64_t rows = 3 * kmeans_chunk + 5;
  const Doubles values = uniform(rows);
  NumpyRandom draws(3);
  Doubles expected{values[static_cast<size_t>(draws.uniform() * rows)]};
  const auto with_center = [&](Doubles squares, double center) {
    for (int64_t row = 0; row < rows; ++row) squares[row] = std::min(squares[row], std::pow(values[row] - center, 2));
    return squares;
  };
  Doubles squares = with_center(Doubles(rows, 9), expected[0]);
  while (expected.size() < 8) {
    Doubles running(rows);
    std::partial_sum(squares.begin(), squares.end(), running.begin());
    std::pair<double, double> best{INFINITY, 0};
    for (int trial = 0; trial < 4; ++trial) {  // 2 + log 8
      const double center =
          values[std::ranges::lower_bound(running, draws.uniform() * running.back()) - running.begin()];
      const Doubles nearer = with_center(squares, center);
      best = std::min(best, {std::accumulate(nearer.begin(), nearer.end(), 0.0), center});
    }
    squares = with_center(squares, expected.emplace_back(best.second));
  }
  NumpyRandom random(3);
  ThreadPool pool(2);
  EXPECT_EQ(plus_plus_centers({Matrix(column(values)), Doubles{0}}, 8, random, pool), expected);
}

TEST(Pca, FindsAFewLeadingVectorsWithoutTheRest) {
  constexpr int64_t size = 200;
  for (const double fall : {0.98, 0.5}) {
    Doubles matrix(size * size);
    for (int64_t i = 0; i < size; ++i) matrix[i * size + i] = 1e-3 * std::pow(fall, i);
    const Spectrum found = Decomposer(1).leading_eigen(matrix, size, 3);
    ASSERT_EQ(found.values.size(), 3U + 14) << "It gave up, and computed them all.";
    EXPECT_NEAR(found.values[2], matrix[2 * size + 2], 1e-16);
    EXPECT_NEAR(std::abs(found.vectors[2 * size + 2]), 1, 1e-13);
  }
}

// Each solver rounds in its own way, so the bits tell which one ran.
TEST(Pca, ChoosesItsSolverByTheShape) {
  const auto is_chosen = [](int64_t rows, int64_t columns, double count, PcaSolver solver) {
    const Tensor x = host_tensor(uniform(rows * columns), {rows, columns});
    const auto scores = [&](PcaSolver chosen) {
      return to_doubles(Pca({.components = count, .solver = chosen}).set_threads(1).fit_transform(x));
    };
    return scores(PcaSolver::automatic) == scores(solver);
  };
  EXPECT_TRUE(is_chosen(50, 5, 2, PcaSolver::covariance));
  EXPECT_TRUE(is_chosen(49, 5, 2, PcaSolver::full));
  EXPECT_TRUE(is_chosen(10, 500, 2, PcaSolver::full));
  EXPECT_TRUE(is_chosen(10, 501, 1, PcaSolver::randomized));
  EXPECT_TRUE(is_chosen(10, 501, 7, PcaSolver::randomized));
  EXPECT_TRUE(is_chosen(10, 501, 8, PcaSolver::full));
  EXPECT_TRUE(is_chosen(501, 51, 0.5, PcaSolver::covariance));
}

TEST(LinearModels, DecideByTheirCoefficients) {
  LogisticRegression model({.penalty = Penalty::none, .tolerance = 1e-12});
  model.fit(column({0, 0, 0, 1, 1, 1, 1}), column({0, 0, 1, 0, 1, 1, 1}));
  EXPECT_TRUE(all_close(to_doubles(model.decision_function(column({0, 1}))), {std::log(0.5), std::log(3)}, 1e-6));

  // Of a wide table's two directions, the second is a thousandth of the first.
  const Tensor wide = host_tensor(Doubles{10, 0, 0, 0, 0.01, 0}, {2, 3});
  const auto weights = [&](const LinearRegressionOptions& options) {
    LinearRegression line(options);
    line.fit(wide, column({10, 0.01}));
    return line.coefficients();
  };
  EXPECT_TRUE(all_close(weights({.fit_intercept = false, .tolerance = 9e-4}), {1, 1, 0}, 1e-12));
  EXPECT_TRUE(all_close(weights({.fit_intercept = false, .tolerance = 2e-3}), {1, 0, 0}, 1e-12));
  EXPECT_TRUE(all_close(weights({.alpha = 1e-4, .fit_intercept = false, .tolerance = 2e-3}), {1, 0.5, 0}, 1e-5));
}

TEST(Svm, ScoresAClassByItsVotesAndThenItsMargins) {
  // The widest margins between 0, 2 and 6 give x - 1, (x - 3) / 3 and (x - 4) / 2.
  SVC model({.c = 100, .kernel = SvmKernel::linear, .tolerance = 1e-9});
  model.fit(column({0, 2, 6}), column({0, 1, 2}));
  EXPECT_TRUE(all_close(to_doubles(model.decision_function(column({9, 0}))), {8, 2, 2.5, -1, -1, -2}, 1e-6));
  const auto part = [](double margin) { return margin / (3 * (std::abs(margin) + 1)); };
  EXPECT_TRUE(all_close(to_doubles(model.class_scores(column({9, 0}))),
                        {part(-10), 1 + part(5.5), 2 + part(4.5), 2 + part(2), 1 + part(1), part(-3)}, 1e-6));
  EXPECT_EQ(model.steps(), (std::vector<int64_t>{1, 1, 1}));
}

// A point that moves afterwards shows whether its row was kept or computed again.
TEST(Svm, TheCacheKeepsTheRowsUsedLastWithinItsBudget) {
  Doubles points{1, 2, 3, 4};
  KernelCache cache({1, false, 0}, {points.data(), &points[1], &points[2], &points[3]}, 3 * 4 * KernelPoints::panel,
                    nullptr);
  for (const int64_t point : {0, 1, 2, 0, 3}) EXPECT_EQ(cache.row(point)[1], 2 * points[point]);
  points = {10, 20, 30, 40};
  EXPECT_EQ((Doubles{cache.row(0)[1], cache.row(2)[1], cache.row(3)[1], cache.row(1)[1]}), (Doubles{2, 6, 8, 40}));
  cache.keep({0, 2, 3});
  EXPECT_EQ((Doubles{cache.row(1)[2], cache.row(2)[1], cache.row(0)[2]}), (Doubles{12, 12, 400}));
}

}  // namespace
}  // namespace treadle::ml
