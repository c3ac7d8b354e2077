#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "sci/expected.h"
#include "treadle/base/thread_pool.h"
#include "treadle/sci/coordinate_descent.h"
#include "treadle/sci/kd_tree.h"
#include "treadle/sci/levenberg_marquardt.h"

namespace treadle::sci {
namespace {

/// Of each row of `a` with each row of `b`.
Values products(const Values& a, const Values& b, size_t width) {
  Values result;
  for (size_t i = 0; i < a.size(); i += width) {
    for (size_t j = 0; j < b.size(); j += width) result.push_back(std::inner_product(&a[i], &a[i] + width, &b[j], 0.0));
  }
  return result;
}

TEST(CoordinateDescent, BothFormsFindScikitLearnsWeights) {
  for (const Json& problem : expected("elastic_nets").array()) {
    const Values columns = numbers(problem.at("columns"));
    const Values y = numbers(problem.at("y"));
    const Values gram = products(columns, columns, y.size());
    const Values correlations = products(columns, y, y.size());
    for (const Json& fit : problem.at("fits").array()) {
      SCOPED_TRACE(fit.dump());
      CoordinateDescentOptions options{.l1 = fit.at("l1").number(),
                                       .l2 = fit.at("l2").number(),
                                       .positive = fit.at("positive").boolean(),
                                       .tolerance = 1e-11,
                                       .max_iterations = 10000};
      const Values wanted = numbers(fit.at("w"));
      const Solution found = coordinate_descent(columns, y, std::ssize(wanted), options);
      expect_near(found.x, wanted, 1e-7);
      for (size_t j = 0; options.l1 > 0 && j < wanted.size(); ++j) EXPECT_EQ(found.x[j] == 0, wanted[j] == 0);
      options.start.assign(wanted.size(), -1);
      const Solution by_gram =
          coordinate_descent({gram, correlations, products(y, y, y.size())[0], std::ssize(y)}, options);
      expect_near(by_gram.x, wanted, 1e-7);
      EXPECT_NEAR(by_gram.value, found.value, 1e-9);
    }
  }
}

TEST(CoordinateDescent, ShrinksOneWeightAsTheFormulaSays) {
  const Solution found = coordinate_descent(Values{1, -1}, Values{3, -3}, 1, {.l1 = 1, .l2 = 1});
  EXPECT_EQ(found.x, Values{1});
  EXPECT_EQ(found.value, 2 + 1 + 0.5);
}

TEST(CoordinateDescent, TakesEmptyProblemsAndReportsBadOnes) {
  EXPECT_TRUE(coordinate_descent({}, Values{1, 2}, 0, {.l1 = 1}).converged);
  EXPECT_EQ(coordinate_descent(Values{1, 2}, Values{0, 0}, 1, {.l1 = 1, .start = {4}}).x, Values{0});
  EXPECT_ERROR(coordinate_descent({}, {}, 2, {}), "no rows");
  EXPECT_ERROR(coordinate_descent(Values{1, NAN}, Values{1}, 2, {}), "feature 1 is not finite");
  EXPECT_ERROR(coordinate_descent(Values{1}, Values{1}, 2, {}), "X has 1 values");
  EXPECT_ERROR(coordinate_descent(Values{1}, Values{1}, 1, {.l1 = -1}), "l1 is -1");
  const Json& hard = expected("elastic_nets").array()[2];
  EXPECT_ERROR(
      coordinate_descent(numbers(hard.at("columns")), numbers(hard.at("y")), 10, {.l1 = 0.01, .max_iterations = 2}),
      "did not converge");
}

const std::map<std::string, double (*)(In, double)> curves = {
    {"decay", [](In p, double t) { return p[0] * std::exp(-p[1] * t) + p[2]; }},
    {"tiny_rate", [](In p, double t) { return p[0] * (1 - std::exp(-p[1] * t)); }},
    {"thermistor", [](In p, double t) { return p[0] * std::exp(p[1] / (t + p[2])); }},
    {"polynomial", [](In p, double t) {
       return std::accumulate(p.rbegin(), p.rend(), 0.0, [t](double sum, double next) { return sum * t + next; });
     }}};

TEST(LevenbergMarquardt, FitsCurvesAsSciPyDoes) {
  for (const auto& [name, problem] : expected("curves").object()) {
    SCOPED_TRACE(name);
    const auto errors = [model = curves.at(name), t = numbers(problem.at("t")), y = numbers(problem.at("y"))](In p) {
      Values values;
      for (size_t i = 0; i < t.size(); ++i) values.push_back(model(p, t[i]) - y[i]);
      return values;
    };
    const Solution found = levenberg_marquardt({errors}, numbers(problem.at("start")));
    const Values wanted = numbers(problem.at("x"));
    const double tolerance = name == "polynomial" ? 1e-4 : 1e-6;  // its condition magnifies the differences' rounding
    for (size_t j = 0; j < wanted.size(); ++j) EXPECT_NEAR(found.x[j] / wanted[j], 1, tolerance);
    EXPECT_NEAR(found.value / problem.at("value").number(), 1, 1e-8);
  }
}

Values valley(In x) { return {10 * (x[1] - x[0] * x[0]), 1 - x[0]}; }

// The minima are those in More, Garbow and Hillstrom, "Testing unconstrained optimization software".
TEST(LevenbergMarquardt, SolvesSingularAndBadlyScaledProblems) {
  const auto slopes = [](In x) { return Values{-20 * x[0], 10, -1, 0}; };
  expect_near(levenberg_marquardt({valley, slopes}, {-1.2, 1}).x, {1, 1}, 1e-10);
  const auto powell = [](In x) {
    return Values{x[0] + 10 * x[1], std::sqrt(5) * (x[2] - x[3]), std::pow(x[1] - 2 * x[2], 2),
                  std::sqrt(10) * std::pow(x[0] - x[3], 2)};
  };
  expect_near(levenberg_marquardt({powell}, {3, -1, 0, 1}).x, {0, 0, 0, 0}, 1e-6);
  const auto brown = [](In x) { return Values{x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2}; };
  EXPECT_NEAR(levenberg_marquardt({brown}, {1, 1}).x[1], 2e-6, 1e-14);
  const auto freudenstein = [](In x) {
    return Values{x[0] - 13 + ((5 - x[1]) * x[1] - 2) * x[1], x[0] - 29 + ((x[1] + 1) * x[1] - 14) * x[1]};
  };
  EXPECT_NEAR(2 * levenberg_marquardt({freudenstein}, {0.5, -2}).value, 48.9842, 1e-4);
}

TEST(LevenbergMarquardt, LeavesAloneWhatTheResidualsDoNotDecide) {
  const auto sum = [](In x) { return Values{x[0] + x[1] - 4}; };
  expect_near(levenberg_marquardt({sum}, {0, 0, 7}).x, {2, 2, 7}, 1e-8);
  EXPECT_EQ(levenberg_marquardt({[](In) { return Values{}; }}, {3}).x, Values{3});
  EXPECT_EQ(levenberg_marquardt({[](In) { return Values{2}; }}, {}).value, 2);
}

TEST(LevenbergMarquardt, ReportsFailures) {
  const auto logarithm = [](In x) { return Values{std::log(x[0]) + 5}; };
  EXPECT_NEAR(levenberg_marquardt({logarithm}, {10}).x[0], std::exp(-5), 1e-12);
  EXPECT_ERROR(levenberg_marquardt({logarithm}, {-1}), "not finite at the start");
  EXPECT_ERROR(levenberg_marquardt({logarithm, [](In) { return Values{-1}; }}, {1}), "Jacobian is right");
  EXPECT_ERROR(levenberg_marquardt({valley, [](In) { return Values{1}; }}, {0, 0}), "Jacobian has 1 values");
  EXPECT_ERROR(levenberg_marquardt({valley}, {-1.2, 1}, {.max_iterations = 2}), "did not converge");
}

TEST(KdTree, FindsSciPysNeighbours) {
  const Json& problem = expected("neighbours");
  const Values queries = numbers(problem.at("queries"));
  for (const Metric metric : {Metric::euclidean, Metric::manhattan, Metric::chebyshev}) {
    const KdTree tree(numbers(problem.at("points")), 3, {.metric = metric, .leaf_size = 5});
    const Json& wanted = problem.at("searches").array()[static_cast<int>(metric)];
    Values rows;
    Values distances;
    for (size_t i = 0; i < queries.size() / 3; ++i) {
      const In query = In(queries).subspan(3 * i, 3);
      for (const Neighbor& point : tree.nearest(query, 4)) {
        rows.push_back(static_cast<double>(point.index));
        distances.push_back(point.distance);
      }
      Values within;
      for (const Neighbor& point : tree.within(query, 0.9)) within.push_back(static_cast<double>(point.index));
      std::sort(within.begin(), within.end());
      EXPECT_EQ(within, numbers(wanted.at("within").array()[i]));
    }
    EXPECT_EQ(rows, numbers(wanted.at("rows")));
    expect_near(distances, numbers(wanted.at("distances")), 1e-14);
  }
}

std::vector<Neighbor> all_by_distance(const Values& points, In query) {
  std::vector<Neighbor> all;
  for (size_t at = 0; at < points.size(); at += query.size()) {
    double square = 0;
    for (size_t d = 0; d < query.size(); ++d) square += std::pow(points[at + d] - query[d], 2);
    all.push_back({std::ssize(all), std::sqrt(square)});
  }
  std::ranges::sort(all, {}, [](const Neighbor& point) { return std::pair(point.distance, point.index); });
  return all;
}

TEST(KdTree, AgreesWithBruteForceAmongTiesFromManyThreads) {
  std::mt19937 engine(1);
  ThreadPool pool(3);
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t width = std::array{1, 2, 5, 40}[trial % 4];
    const int64_t count = 1 + trial * trial / 8;
    Values points(count * width);
    Values queries(8 * width);
    for (double& value : points) value = static_cast<double>(engine() % (1 + trial % 7));
    for (double& value : queries) value = static_cast<double>(engine() % 20) / 2 - 2;
    const KdTree tree(points, width, {.leaf_size = 1 + trial % 19, .pool = trial % 3 == 0 ? &pool : nullptr});
    pool.for_each(8, [&](int64_t i) {
      const In query = In(queries).subspan(i * width, width);
      std::vector<Neighbor> all = all_by_distance(points, query);
      const int64_t wanted = 1 + (count - 1) * i * i / 49;
      EXPECT_TRUE(tree.nearest(query, wanted) == std::vector(all.begin(), all.begin() + wanted)) << trial;
      const double radius = all[wanted - 1].distance;
      std::erase_if(all, [&](const Neighbor& point) { return point.distance > radius; });
      EXPECT_TRUE(tree.within(query, radius) == all) << trial;
    });
  }
}

TEST(KdTree, TakesNoPointsAndRefusesNonsense) {
  const KdTree empty({}, 2);
  EXPECT_TRUE(empty.within(Values{0, 0}, INFINITY).empty());
  EXPECT_TRUE(empty.nearest(Values{0, 0}, 0).empty());
  EXPECT_ERROR(empty.nearest(Values{0, 0}, 1), "there are 0 points");
  EXPECT_ERROR(empty.within(Values{0}, 1), "the query has 1 values");
  EXPECT_ERROR(empty.within(Values{0, NAN}, 1), "column 1 of the query");
  EXPECT_ERROR(empty.within(Values{0, 0}, -1), "radius");
  EXPECT_ERROR(KdTree(Values{1, 2, INFINITY, 4}, 2), "row 1, column 0");
  EXPECT_ERROR(KdTree(Values{1, 2, 3}, 2), "width 2");
}

}  // namespace
}  // namespace treadle::sci
