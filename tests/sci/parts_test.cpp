// A solver reaches its answer even with a poor step. These check the steps themselves, against their definitions.
#include <cmath>
#include <random>

#include "sci/expected.h"
#include "treadle/sci/brent.h"
#include "treadle/sci/conjugate_gradient.h"
#include "treadle/sci/coordinate_descent.h"
#include "treadle/sci/curvature.h"
#include "treadle/sci/lbfgs.h"
#include "treadle/sci/levenberg_marquardt.h"

namespace treadle::sci {
namespace {

TEST(Dense, ANormSurvivesAnyScale) {
  for (const double unit : {1e-200, 1.0, 1e200}) EXPECT_DOUBLE_EQ(norm(Values{3 * unit, -4 * unit}), 5 * unit);
  EXPECT_EQ(norm(Values{0, 0}), 0);
  EXPECT_EQ(norm(Values{1, INFINITY}), INFINITY);
  EXPECT_TRUE(std::isnan(norm(Values{NAN})));
}

TEST(Dense, RotationsGiveTheSingularValues) {
  Columns matrix{{3, 4}, {0, 5}};  // 3 and 1 times the root of 5
  const Columns right = orthogonalize(matrix);
  EXPECT_NEAR(dot(matrix[0], matrix[1]), 0, 1e-14);
  EXPECT_NEAR(norm(matrix[0]) + norm(matrix[1]), 4 * std::sqrt(5), 1e-14);
  expect_near({3 * right[0][0], 4 * right[0][0] + 5 * right[0][1]}, matrix[0], 1e-14);
}

Values times(const Columns& symmetric, const Values& x) {
  Values product;
  for (const Values& row : symmetric) product.push_back(dot(row, x));
  return product;
}

/// The matrix that BFGS's updates make of a multiple of the identity.
Columns bfgs(const Columns& steps, const Columns& changes) {
  const size_t size = steps[0].size();
  Columns b(size, Values(size));
  for (size_t i = 0; i < size; ++i) b[i][i] = dot(changes.back(), changes.back()) / dot(steps.back(), changes.back());
  for (size_t k = 0; k < steps.size(); ++k) {
    const Values bent = times(b, steps[k]);
    for (size_t i = 0; i < size; ++i) {
      add_scaled(b[i], -bent[i] / dot(steps[k], bent), bent);
      add_scaled(b[i], changes[k][i] / dot(steps[k], changes[k]), changes[k]);
    }
  }
  return b;
}

/// L-BFGS-B's step from 0 with the whole matrix: down the bent gradient while the model falls, and then to the model's
/// minimum over the variables that are still free.
Values dense_direction(const Columns& b, const Values& gradient, const Box& box) {
  const size_t size = gradient.size();
  Values x(size);
  const auto slopes = [&] {
    Values here = times(b, x);
    add_scaled(here, 1, gradient);
    return here;
  };
  for (bool bends = true; bends;) {
    Values path(size);
    for (size_t i = 0; i < size; ++i) path[i] = box.room(i, x[i], -gradient[i]) > 1e-12 ? -gradient[i] : 0;
    if (dot(path, slopes()) >= 0) break;
    const double lowest = -dot(path, slopes()) / dot(path, times(b, path));
    bends = box.room(x, path) < lowest;
    add_scaled(x, std::min(lowest, box.room(x, path)), path);
  }
  const Values corner = x;
  for (int sweep = 0; sweep < 300; ++sweep) {
    for (size_t i = 0; i < size; ++i) {
      if (std::min(corner[i] - box.lower[i], box.upper[i] - corner[i]) > 1e-12) x[i] -= slopes()[i] / b[i][i];
    }
  }
  box.clamp(x);
  return x;
}

TEST(Curvature, GivesTheDirectionOfTheWholeMatrix) {
  std::mt19937 engine(1);
  const auto draw = [&](double low, double high) {
    Values values(6);
    for (double& value : values) value = low + (high - low) * static_cast<double>(engine()) * 0x1p-32;
    return values;
  };
  for (int trial = 0; trial < 30; ++trial) {
    Curvature curvature(3);
    Columns steps;
    Columns changes;
    const Point origin{Values(6), 0, Values(6)};
    for (int pair = 0; pair < 4; ++pair) {
      Values change = draw(0.5, 4);
      const Values& step = steps.emplace_back(draw(-1, 1));
      for (size_t i = 0; i < 6; ++i) change[i] *= step[i];
      curvature.learn(origin, {step, 0, changes.emplace_back(change)});
    }
    curvature.learn(origin, {Values(6, 1), 0, Values(6, -1)});  // it curves down, and is left out
    const Columns b = bfgs({steps.begin() + 1, steps.end()}, {changes.begin() + 1, changes.end()});
    const Point point{Values(6), 0, draw(-2, 2)};
    expect_near(times(b, curvature.direction(point, {})), difference(Values(6), point.gradient), 1e-12);
    Box box{draw(-0.8, 0), draw(0, 0.8)};
    box.lower[0] = 0;
    box.upper[1] = INFINITY;
    expect_near(curvature.direction(point, box), dense_direction(b, point.gradient, box), 1e-9);
  }
}

/// Where a search from 0 to the right looks, and last the step that it takes.
Values search(double (*value)(double), double (*slope)(double), double first_step, const Box& box = {}) {
  Values places;
  const Objective objective = [&](In x, Out gradient) {
    gradient[0] = slope(places.emplace_back(x[0]));
    return value(x[0]);
  };
  const std::optional<Advance> found =
      LineSearch(objective, box, 0.1).along({{0}, value(0), {slope(0)}}, {1}, first_step);
  places.push_back(found ? found->step : NAN);
  return places;
}

TEST(LineSearch, InterpolatesACubicExactlyWithinItsSafeguards) {
  const auto value = [](double x) { return x * x * x / 3 - 4 * x; };
  const auto slope = [](double x) { return x * x - 4; };
  for (const double first : {0.5, 3.0, 10.0}) expect_near(search(value, slope, first), {first, 2, 2}, 1e-12);
  expect_near(search(value, slope, 1.96), {1.96, 1.96}, 0);
  expect_near(search(value, slope, 0.1), {0.1, 1, 2, 2}, 1e-12);         // at most ten times as far
  expect_near(search(value, slope, 1.85), {1.85, 2.035, 2.035}, 1e-12);  // at least a tenth further
  expect_near(search(value, slope, 100), {100, 5, 2, 2}, 1e-12);         // no nearer than a twentieth
  expect_near(search(value, slope, 0.5, {{0}, {1.5}}), {0.5, 1.5, 1.5}, 0);
}

TEST(LineSearch, GoesBySlopesWhereValuesSayNothing) {
  const auto slope = [](double x) { return x - 2; };
  expect_near(search([](double) { return 1e20; }, slope, 5), {5, 2, 2}, 1e-12);
  const auto ends = [](double x) { return x > 6 ? INFINITY : x * x / 2 - 2 * x; };
  expect_near(search(ends, slope, 10), {10, 3, 2, 2}, 1e-12);
  expect_near(search([](double x) { return -x; }, [](double) { return -1.0; }, 1, {{0}, {20}}), {1, 10, 20, 20}, 0);
  EXPECT_EQ(search([](double) { return 0.0; }, [](double) { return 0.0; }, 1).size(), 1U) << "It leads nowhere.";
}

double bowl(In x, Out gradient) {
  double value = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    gradient[i] = std::pow(3, i) * x[i];
    value += gradient[i] * x[i] / 2;
  }
  return value;
}

TEST(Minimizers, StopForTheReasonThatTheyGive) {
  EXPECT_EQ(lbfgs(bowl, {0.5}, {.gradient_tolerance = 0.5}).iterations, 0);
  EXPECT_EQ(nonlinear_conjugate_gradient(bowl, {0.5}, {.gradient_tolerance = 0.5}).iterations, 0);
  EXPECT_EQ(lbfgs(bowl, {8}).x, Values{0});
  const auto raised = [](In x, Out gradient) { return 1e6 + bowl(x, gradient); };
  const Solution early = lbfgs(raised, {1, 1, 1}, {.value_tolerance = 1e-4});
  EXPECT_EQ(early.iterations, 1);
  EXPECT_TRUE(early.reason.starts_with("The last step lowered the value by less"));
  for (const double end : {INFINITY, -INFINITY}) {
    EXPECT_ERROR(lbfgs(bowl, {0}, {.lower = {end}, .upper = {end}}), "no number lies between");
  }
  EXPECT_EQ(nonlinear_conjugate_gradient(bowl, {1, 1, 1}, {.max_iterations = 1, .must_converge = false}).iterations, 1);
  const auto uphill = [](In x, Out gradient) { return -bowl(x, gradient); };
  EXPECT_ERROR(nonlinear_conjugate_gradient(uphill, {1}), "No step lowers the value");
  const auto same = [](In x, Out product) { product[0] = x[0]; };
  const auto negated = [](In x, Out product) { product[0] = -x[0]; };
  EXPECT_ERROR(conjugate_gradient(same, Values{1}, {.preconditioner = negated}), "preconditioner is not positive");
  EXPECT_ERROR(conjugate_gradient(same, Values{1}, {.start = {1, 2}}), "the start has 2 values");
  EXPECT_EQ(conjugate_gradient(same, Values{8}, {.start = {6}, .tolerance = 0.25}).iterations, 0);
}

TEST(Minimizers, ConjugateDirectionsFinishABowlInFewSteps) {
  const Solution found = nonlinear_conjugate_gradient(bowl, {1, 1, 1, 1}, {.gradient_tolerance = 1e-8});
  EXPECT_LE(found.iterations, 3 * 4) << "Steepest descent takes over 200.";
  EXPECT_LE(found.evaluations, 3 * found.iterations);
}

/// The points at which a solver of one variable looks.
Values visits(decltype(brent_root)& solve, double (*function)(double), double low, double high) {
  Values places;
  solve([&](double x) { return function(places.emplace_back(x)); }, low, high, {});
  return places;
}

TEST(Brent, LooksWhereSciPyDoes) {
  const auto expect = [](Values places, const char* name) {
    const Values wanted = numbers(expected("visits").at(name));
    places.resize(wanted.size());
    expect_near(places, wanted, 1e-9);
  };
  expect(visits(brent_root, [](double x) { return std::cos(x) - x; }, -5, 10), "cosine");
  expect(visits(brent_root, [](double x) { return std::exp(40 * x) - 2; }, -1, 3), "steep");
  expect(visits(brent_root, [](double x) { return std::pow(x - 1, 5); }, -3, 2), "flat");
  expect(visits(brent_minimum, [](double x) { return std::sin(x) + x / 10; }, 2, 8), "wave");
  expect(visits(brent_minimum, [](double x) { return std::abs(x - 0.3); }, -1, 5), "kink");
}

TEST(Brent, StopsAtItsToleranceItsLimitOrAnExactZero) {
  const auto jump = [](double x) { return x < 0.3 ? -1.0 : 1.0; };
  EXPECT_EQ(brent_root(jump, 0, 1, {.tolerance = 0.13}).iterations, 3) << "Each step halves the bracket.";
  EXPECT_EQ(brent_root(jump, 0, 1, {.max_iterations = 2, .must_converge = false}).iterations, 2);
  EXPECT_EQ(brent_minimum(jump, 0, 1, {.max_iterations = 2, .must_converge = false}).iterations, 2);
  EXPECT_EQ(brent_root([](double x) { return x; }, -1, 0).evaluations, 2);
  EXPECT_EQ(brent_root([](double x) { return 1 - x; }, 0, 1).x, 1);
  EXPECT_ERROR(brent_root(jump, 0, INFINITY), "must be finite");
  EXPECT_ERROR(brent_minimum([](double) { return double{INFINITY}; }, 0, 1), "infinite there");
}

TEST(CoordinateDescent, EndsWithinItsGapOfTheMinimumInNoMoreSweepsThanScikitLearn) {
  const Json& problem = expected("elastic_nets").array()[2];  // nearly collinear
  const Values columns = numbers(problem.at("columns"));
  const Values y = numbers(problem.at("y"));
  for (const Json& fit : problem.at("fits").array()) {
    SCOPED_TRACE(fit.dump());
    CoordinateDescentOptions options{.l1 = fit.at("l1").number(),
                                     .l2 = fit.at("l2").number(),
                                     .positive = fit.at("positive").boolean(),
                                     .start = numbers(fit.at("w")),
                                     .max_iterations = 0};
    const double least = coordinate_descent(columns, y, 10, options).value;  // without a sweep
    options.start.clear();
    options.must_converge = false;
    // Cut short, it claims convergence by the gap alone.
    for (options.max_iterations = 1; options.max_iterations < 60; ++options.max_iterations) {
      const Solution found = coordinate_descent(columns, y, 10, options);
      EXPECT_LE(found.iterations, options.max_iterations);
      if (found.converged) EXPECT_LE(found.value - least, options.tolerance * dot(y, y) / 30);
    }
    if (const Json* sweeps = fit.find("sweeps")) {
      options.max_iterations = 1'000'000;
      options.tolerance = 1e-10;
      EXPECT_LE(coordinate_descent(columns, y, 10, options).iterations, sweeps->integer() / (options.positive ? 1 : 2));
    }
  }
}

TEST(CoordinateDescent, TheGapIsThatOfItsDualPoints) {
  // One row, with x = 1 and y = 3.
  const auto converges = [](double l1, double l2, double start, double gap) {
    const CoordinateDescentOptions options{
        .l1 = l1, .l2 = l2, .start = {start}, .tolerance = gap / 9, .max_iterations = 0, .must_converge = false};
    return coordinate_descent(Values{1}, Values{3}, 1, options).converged;
  };
  const auto expect_gap = [&](double l1, double l2, double start, double gap) {
    EXPECT_TRUE(converges(l1, l2, start, gap * 1.001)) << l1 << " " << l2;
    EXPECT_FALSE(converges(l1, l2, start, gap * 0.999)) << l1 << " " << l2;
  };
  // At w = 0.5 the squared error gives 3.125. A dual point t is worth 3 t - t² / 2, less what the L2 penalty takes.
  expect_gap(1.5, 0, 0.5, 3.125 + 0.75 - (4.5 - 1.125));                                    // t = l1
  expect_gap(0, 2, 0.5, 3.125 + 0.25 - (7.5 - 3.125 - 2.5 * 2.5 / 4));                      // t is the residual
  expect_gap(1.5, 0.2, 0.5, 3.9 - (4.6875 - 1.5625 * 1.5625 / 2 - 0.625 * 0.625 * 0.025));  // 0.625 of it
  expect_gap(0, 0, 0.5, 2.5 * 3);                                                           // the gradient times |y|
  EXPECT_ERROR(coordinate_descent(GramProblem{Values{-1}, Values{1}, 1, 1}, {}), "its sum of squares is out of range");
}

TEST(LevenbergMarquardt, DoublesItsRegionOnALineAndQuartersItAfterAFailure) {
  Values places;
  const auto slope = [](In) { return Values{2}; };
  const auto line = [&](In x) { return Values{2 * (places.emplace_back(x[0]) - 12)}; };
  const Solution found = levenberg_marquardt({line, slope}, {1});
  expect_near(places, {1, 2, 4, 8, 12}, 1e-12);
  EXPECT_EQ(found.reason, "The gradient is within its tolerance.");
  places.clear();
  const auto walled = [&](In x) { return x[0] > 3.5 ? Values{line(x)[0] * NAN} : line(x); };
  EXPECT_FALSE(levenberg_marquardt({walled, slope}, {1}, {.max_iterations = 4, .must_converge = false}).converged);
  expect_near(places, {1, 2, 4, 2.5, 3.5}, 1e-12);
  EXPECT_ERROR(levenberg_marquardt({line, [](In) { return Values{NAN}; }}, {1}), "The Jacobian is not finite");
}

TEST(LevenbergMarquardt, TakesOneSidedDifferencesAtAnEdge) {
  const auto half_line = [](In x) { return Values{x[0] < 1 ? NAN : x[0] - 1.5}; };
  EXPECT_NEAR(levenberg_marquardt({half_line}, {1}, {.max_iterations = 1, .must_converge = false}).x[0], 1.5, 1e-9);
  const auto far = [](In x) { return Values{x[0] - 1000}; };
  EXPECT_NEAR(levenberg_marquardt({far}, {1e-30}).x[0], 1000, 1e-6);
}

}  // namespace
}  // namespace treadle::sci
