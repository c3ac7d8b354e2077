#include "treadle/sci/differentiate.h"

#include "sci/expected.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/sci/conjugate_gradient.h"
#include "treadle/sci/lbfgs.h"

namespace treadle::sci {
namespace {

Tensor rosenbrock(const Tensor& x) {
  const Tensor head = x.slice(0, 0, x.size(0) - 1);
  const Tensor off = x.slice(0, 1, x.size(0)) - head * head;
  return sum(100 * off * off + (1 - head) * (1 - head));
}

TEST(Differentiate, GivesMinimizersTheirGradient) {
  const auto backend = cpu::make_backend({.threads = 1});
  const Objective objective = differentiate(rosenbrock, *backend);
  Values gradient(2);
  EXPECT_NEAR(objective(Values{-1.2, 1}, gradient), 24.2, 1e-13);
  expect_near(gradient, {-215.6, -88}, 1e-12);
  expect_near(nonlinear_conjugate_gradient(objective, {-1.2, 1}).x, {1, 1}, 1e-4);
  const Json& boxed = expected("rosenbrock").array()[2];
  const Solution found = lbfgs(objective, numbers(boxed.at("start")), {Values(8, -1), Values(8, 0.6)});
  expect_near(found.x, numbers(boxed.at("x")), 1e-4);
}

TEST(Differentiate, GivesLevenbergMarquardtItsJacobian) {
  const auto backend = cpu::make_backend({.threads = 1});
  const Json& problem = expected("curves").at("thermistor");
  const Tensor t = Tensor::from(numbers(problem.at("t")), {16}, *backend);
  const Tensor y = Tensor::from(numbers(problem.at("y")), {16}, *backend);
  const auto errors = [&](const Tensor& p) {
    return p.slice(0, 0, 1) * exp(p.slice(0, 1, 2) / (t + p.slice(0, 2, 3))) - y;
  };
  const Solution found = levenberg_marquardt(differentiate_residuals(errors, *backend), numbers(problem.at("start")));
  expect_near(found.x, numbers(problem.at("x")), 1e-5);
  EXPECT_EQ(found.evaluations, found.iterations + 1) << "No differences were taken.";
}

TEST(Differentiate, RefusesOtherResults) {
  const auto backend = cpu::make_backend({.threads = 1});
  EXPECT_ERROR(lbfgs(differentiate([](const Tensor& x) { return x * x; }, *backend), {1, 2}), "one value");
  EXPECT_ERROR(lbfgs(differentiate([](const Tensor& x) { return cast(x, DType::f32); }, *backend), {1}), "need f64");
}

}  // namespace
}  // namespace treadle::sci
