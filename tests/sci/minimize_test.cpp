#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "sci/expected.h"
#include "treadle/sci/brent.h"
#include "treadle/sci/conjugate_gradient.h"
#include "treadle/sci/lbfgs.h"

namespace treadle::sci {
namespace {

double rosenbrock(In x, Out gradient) {
  std::fill(gradient.begin(), gradient.end(), 0);
  double value = 0;
  for (size_t i = 0; i + 1 < x.size(); ++i) {
    const double off = x[i + 1] - x[i] * x[i];
    value += 100 * off * off + (1 - x[i]) * (1 - x[i]);
    gradient[i] -= 400 * x[i] * off + 2 * (1 - x[i]);
    gradient[i + 1] += 200 * off;
  }
  return value;
}

LinearMap times(Values matrix) {
  return [matrix = std::move(matrix)](In x, Out product) {
    for (size_t i = 0; i < x.size(); ++i)
      product[i] = std::inner_product(x.begin(), x.end(), &matrix[i * x.size()], 0.0);
  };
}

Objective quadratic(const Json& problem) {
  return [multiply = times(numbers(problem.at("matrix"))), b = numbers(problem.at("b"))](In x, Out gradient) {
    multiply(x, gradient);
    double value = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      value += x[i] * (gradient[i] / 2 - b[i]);
      gradient[i] -= b[i];
    }
    return value;
  };
}

Objective of_one(double (*value)(double), double (*slope)(double)) {
  return [=](In x, Out gradient) {
    gradient[0] = slope(x[0]);
    return value(x[0]);
  };
}

TEST(Lbfgs, FindsWhatSciPyFindsWithAboutItsWork) {
  for (const Json& problem : expected("rosenbrock").array()) {
    const Values start = numbers(problem.at("start"));
    LbfgsOptions options{.gradient_tolerance = 1e-8, .value_tolerance = 0};
    if (problem.find("lower")) options.lower.assign(start.size(), problem.at("lower").number());
    if (problem.find("upper")) options.upper.assign(start.size(), problem.at("upper").number());
    const Solution found = lbfgs(rosenbrock, start, options);
    EXPECT_TRUE(found.converged);
    expect_near(found.x, numbers(problem.at("x")), 1e-6);
    EXPECT_LE(found.evaluations, problem.at("evaluations").number() * 1.25 + 5);
  }
}

TEST(Lbfgs, SolvesIllConditionedQuadraticsFreeAndInABox) {
  for (const Json& problem : expected("quadratics").array()) {
    LbfgsOptions options{.gradient_tolerance = 1e-6, .value_tolerance = 0};
    expect_near(lbfgs(quadratic(problem), Values(12), options).x, numbers(problem.at("x")), 1e-5);
    options.lower.assign(12, -0.5);
    options.upper.assign(12, 0.8);
    expect_near(lbfgs(quadratic(problem), Values(12, 7), options).x, numbers(problem.at("boxed")), 1e-5);
  }
}

TEST(Lbfgs, StaysInAnyBoxAndEndsWhereNoAllowedMoveHelps) {
  std::mt19937 engine(1);
  const auto draw = [&] { return static_cast<double>(engine() % 4001) / 1000 - 2; };
  for (int trial = 0; trial < 200; ++trial) {
    LbfgsOptions options{.memory = 1 + trial % 12, .gradient_tolerance = 1e-6, .value_tolerance = 0};
    Values start;
    for (int i = 0; i < 2 + trial % 9; ++i) {
      const double low = draw();
      options.lower.push_back(engine() % 4 == 0 ? -INFINITY : low);
      options.upper.push_back(engine() % 4 == 0 ? INFINITY : low + std::max(0.0, draw() + 1.5));
      start.push_back(draw());
    }
    const auto watched = [&](In x, Out gradient) {
      for (size_t i = 0; i < x.size(); ++i) EXPECT_TRUE(x[i] >= options.lower[i] && x[i] <= options.upper[i]);
      return rosenbrock(x, gradient);
    };
    const Solution found = lbfgs(watched, start, options);
    Values gradient(start.size());
    EXPECT_EQ(found.value, rosenbrock(found.x, gradient));
    for (size_t i = 0; i < start.size(); ++i) {
      EXPECT_NEAR(std::clamp(found.x[i] - gradient[i], options.lower[i], options.upper[i]), found.x[i], 1.1e-6);
    }
  }
}

TEST(Lbfgs, BacksAwayFromValuesThatAreNotFinite) {
  const Objective barrier = of_one([](double x) { return 50 * x - std::log(x); }, [](double x) { return 50 - 1 / x; });
  EXPECT_NEAR(lbfgs(barrier, {0.5}).x[0], 0.02, 1e-5);
  EXPECT_ERROR(lbfgs(barrier, {-1}), "not finite at the start");
}

TEST(Lbfgs, SaysWhenItDoesNotConverge) {
  EXPECT_ERROR(lbfgs(rosenbrock, {-1.2, 1}, {.max_iterations = 3}), "lbfgs did not converge", "limit of 3");
  const Solution partial = lbfgs(rosenbrock, {-1.2, 1}, {.max_iterations = 3, .must_converge = false});
  EXPECT_FALSE(partial.converged);
  EXPECT_EQ(partial.iterations, 3);
  EXPECT_LT(partial.value, 24.2);
  EXPECT_ERROR(lbfgs(of_one([](double x) { return x * x; }, [](double x) { return -x; }), {1}), "gradient is right");
  EXPECT_ERROR(lbfgs(of_one([](double x) { return x; }, [](double) { return 1.0; }), {1}), "did not converge");
}

TEST(Lbfgs, TakesNoVariablesAndRefusesNonsense) {
  EXPECT_TRUE(lbfgs(rosenbrock, {}).converged);
  EXPECT_ERROR(lbfgs(rosenbrock, {1, NAN}), "entry 1 of the start");
  EXPECT_ERROR(lbfgs(rosenbrock, {1, 1}, {.lower = {0}}), "lower has 1 values");
  EXPECT_ERROR(lbfgs(rosenbrock, {1, 1}, {.lower = {0, 3}, .upper = {1, 2}}), "variable 1");
  EXPECT_ERROR(lbfgs(rosenbrock, {1, 1}, {.memory = 0}), "memory");
}

TEST(ConjugateGradient, SolvesAsSciPyDoes) {
  for (const Json& problem : expected("quadratics").array()) {
    const Solution found = conjugate_gradient(times(numbers(problem.at("matrix"))), numbers(problem.at("b")));
    expect_near(found.x, numbers(problem.at("x")), 1e-4);
    EXPECT_LE(found.iterations, problem.at("cg_iterations").integer() + 5);
  }
}

TEST(ConjugateGradient, UsesAPreconditionerAStartAndAnyScale) {
  const LinearMap matrix = times({1e-6, 0, 0, 0, 1, 0, 0, 0, 1e6});
  const Values b = {1e-6, 2, 3e6};
  const Solution found = conjugate_gradient(matrix, b, {.preconditioner = times({1e6, 0, 0, 0, 1, 0, 0, 0, 1e-6})});
  EXPECT_EQ(found.iterations, 1);
  expect_near(found.x, {1, 2, 3}, 1e-12);
  EXPECT_EQ(conjugate_gradient(matrix, b, {.start = {1, 2, 3}}).iterations, 0);
  EXPECT_NEAR(conjugate_gradient(times({2, 1, 1, 2}), Values{3e-200, 0}).x[1], -1e-200, 1e-210);
}

TEST(ConjugateGradient, TakesEmptySystemsAndReportsBadOnes) {
  EXPECT_TRUE(conjugate_gradient(times({}), {}).converged);
  EXPECT_EQ(conjugate_gradient(times({2}), Values{0}, {.start = {5}}).x, Values{0});
  EXPECT_ERROR(conjugate_gradient(times({1, 0, 0, -1}), Values{1, 2}), "not positive definite");
  EXPECT_ERROR(conjugate_gradient(times({1, 0, 0, 0}), Values{1, 1}), "did not converge");
  EXPECT_ERROR(conjugate_gradient(times({NAN}), Values{1}), "not finite");
  EXPECT_ERROR(conjugate_gradient(times({3, 1, 1, 2}), Values{1, 0}, {.max_iterations = 1}), "limit of 1");
}

TEST(ConjugateGradient, MinimizesSmoothFunctions) {
  for (const int index : {0, 1}) {
    const Json& problem = expected("rosenbrock").array()[index];
    expect_near(nonlinear_conjugate_gradient(rosenbrock, numbers(problem.at("start"))).x, numbers(problem.at("x")),
                1e-4);
  }
  EXPECT_TRUE(nonlinear_conjugate_gradient(rosenbrock, {}).converged);
  EXPECT_ERROR(nonlinear_conjugate_gradient(rosenbrock, {-1.2, 1}, {.max_iterations = 2}), "did not converge");
}

const std::map<std::string, double (*)(double)> functions = {{"cubic", [](double x) { return x * x * x - 2 * x - 5; }},
                                                             {"cosine", [](double x) { return std::cos(x) - x; }},
                                                             {"steep", [](double x) { return std::exp(40 * x) - 2; }},
                                                             {"flat", [](double x) { return std::pow(x - 1, 5); }},
                                                             {"wave", [](double x) { return std::sin(x) + x / 10; }},
                                                             {"kink", [](double x) { return std::abs(x - 0.3); }},
                                                             {"edge", [](double x) { return std::exp(x); }}};

void expect_as_scipy(std::string_view kind, decltype(brent_root)& solve, double tolerance) {
  for (const auto& [name, problem] : expected(kind).object()) {
    const ScalarSolution found = solve(functions.at(name), problem.at("low").number(), problem.at("high").number(), {});
    EXPECT_NEAR(found.x, problem.at("x").number(), tolerance) << name;
    EXPECT_EQ(found.value, functions.at(name)(found.x));
    EXPECT_LE(found.evaluations, problem.at("evaluations").number() * 1.2 + 2) << name;
  }
}

TEST(Brent, FindsSciPysRoots) { expect_as_scipy("roots", brent_root, 4e-12); }
TEST(Brent, FindsSciPysMinima) { expect_as_scipy("minima", brent_minimum, 2e-7); }

TEST(Brent, TakesEndsAndReportsFailures) {
  const auto line = [](double x) { return x; };
  EXPECT_EQ(brent_root(line, 0, 1).x, 0);
  EXPECT_EQ(brent_minimum(line, 2, 2).x, 2);
  EXPECT_NEAR(brent_root([](double x) { return std::log(x); }, 0, 5).x, 1, 1e-11);
  EXPECT_ERROR(brent_root(line, 1, 2), "signs must differ");
  EXPECT_ERROR(brent_minimum(line, 2, 1), "run upward");
  EXPECT_ERROR(brent_root([](double x) { return std::tan(x); }, 1, 2), "pole");
  EXPECT_ERROR(brent_minimum([](double x) { return std::sqrt(x); }, -2, 1), "NaN");
  EXPECT_ERROR(brent_root(functions.at("flat"), -3, 2, {.max_iterations = 3}), "did not converge");
  EXPECT_FALSE(brent_minimum(line, 0, 1, {.max_iterations = 3, .must_converge = false}).converged);
}

}  // namespace
}  // namespace treadle::sci
