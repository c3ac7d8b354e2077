// The ops that only numerics need, against textbook formulas. tests/numerics compares them with NumPy.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/harness.h"
#include "ops/reference.h"
#include "treadle/ops/numerics.h"

namespace treadle::testing {
namespace {

using reference::generate;
constexpr DType f64 = DType::f64;

OP_TABLE(Math) {
  struct Function {
    const char* op;
    Tensor (*call)(const Tensor&, const Tensor&);
    double (*exact)(double, double);
  };
#define OF_ONE(name, exact) \
  {#name, [](const Tensor& x, const Tensor&) { return name(x); }, [](double x, double) { return std::exact(x); }}
#define OF_TWO(name, exact)                                            \
  {#name, [](const Tensor& a, const Tensor& b) { return name(a, b); }, \
   [](double a, double b) { return std::exact(a, b); }}
  const Function functions[] = {OF_ONE(abs, abs),     OF_ONE(floor, floor), OF_ONE(ceil, ceil),   OF_ONE(round, rint),
                                OF_ONE(trunc, trunc), OF_ONE(expm1, expm1), OF_ONE(log1p, log1p), OF_ONE(log2, log2),
                                OF_ONE(log10, log10), OF_ONE(tan, tan),     OF_ONE(asin, asin),   OF_ONE(acos, acos),
                                OF_ONE(atan, atan),   OF_ONE(sinh, sinh),   OF_ONE(cosh, cosh),   OF_TWO(power, pow),
                                OF_TWO(atan2, atan2), OF_TWO(hypot, hypot)};
  for (const Function& function : functions) {
    for (const DType dtype : {DType::f32, f64}) {
      const bool is_abs = function.op == std::string_view("abs");
      const bool signs = &function < functions + 5;  // those that take any value
      rows.push_back({.op = function.op,
                      .label = std::string(name(dtype)),
                      .inputs = {random.uniform({3, 7}, signs ? -3 : 0.1, signs ? 3 : 0.9, dtype),
                                 random.uniform({7}, -2, 2, dtype)},
                      .call = [=](const Tensors& in) -> Tensors { return {function.call(in[0], in[1])}; },
                      .reference = [=](const Arrays& in) -> Arrays {
                        return {
                            generate({3, 7}, dtype, [&](int64_t i) { return function.exact(in[0][i], in[1][i % 7]); })};
                      },
                      .tolerance = dtype == f64 ? 1e-15 : 1e-7,
                      .cpu_only = !is_abs || dtype == f64});
    }
  }
}

OP_TABLE(Cumulative) {
  rows.push_back({.op = "cumulative",
                  .label = "products through a zero, and maxima",
                  .inputs = {random.uniform({3, 11}, 0.5, 2).with(4, 0)},
                  .call = [](const Tensors& in) -> Tensors { return {cumprod(in[0]), cummax(in[0])}; },
                  .reference =
                      [](const Arrays& in) {
                        Arrays out = {in[0], in[0]};
                        for (int64_t i = 0; i < 33; ++i) {
                          if (i % 11 == 0) continue;
                          out[0].values[i] *= out[0][i - 1];
                          out[1].values[i] = std::max(out[1][i], out[1][i - 1]);
                        }
                        return out;
                      },
                  .tolerance = 1e-6});
}

OP_TABLE(PairwiseDistances) {
  rows.push_back({.op = "pairwise_distances",
                  .label = "more rows than a block",
                  .inputs = {random.uniform({19, 2}), random.uniform({7, 2})},
                  .call = [](const Tensors& in) -> Tensors { return {pairwise_distances(in[0], in[1])}; },
                  .reference = [](const Arrays& in) -> Arrays {
                    return {generate({19, 7}, DType::f32, [&](int64_t i) {
                      return std::hypot(in[0][i / 7 * 2] - in[1][i % 7 * 2],
                                        in[0][i / 7 * 2 + 1] - in[1][i % 7 * 2 + 1]);
                    })};
                  },
                  .tolerance = 1e-6});
}

OP_TABLE(Fft) {
  for (const int64_t length : {24, 41}) {
    const auto definition = [length](const Arrays& in) -> Arrays {
      return {generate({3, length, 2}, f64, [&](int64_t i) {
        double total = 0;
        for (int64_t t = 0; t < length; ++t) {
          const double turn =
              -2 * std::numbers::pi * static_cast<double>(i / 2 * t % length) / static_cast<double>(length);
          total += in[0][i / (2 * length) * length + t] * (i % 2 == 0 ? std::cos(turn) : std::sin(turn));
        }
        return total;
      })};
    };
    rows.push_back({.op = "fft",
                    .label = std::to_string(length),
                    .inputs = {random.uniform({3, length}, -1, 1, f64)},
                    .call = [](const Tensors& in) -> Tensors { return {to_pairs(fft(in[0]))}; },
                    .reference = definition,
                    .tolerance = 1e-14,
                    .cpu_only = true});
  }
}

// Random123 publishes the block of a key and a counter of zeros: 6627e8d5 e169c58d bc57ac4c 9b00dbd8.
OP_TABLE(Random) {
  for (const Array& expected :
       {array_of({3}, {0x0.6627e8p0, 0x0.e169c5p0, 0x0.bc57acp0}),
        array_of({2}, {(0x6627e8d5e169c58d >> 10) * 0x1p-53, (0x3c57ac4c9b00dbd8 >> 10) * 0x1p-53}, f64)}) {
    rows.push_back({.op = "random",
                    .label = std::string(name(expected.dtype)),
                    .inputs = {array_of({}, {0}, DType::i32)},
                    .call = [=](const Tensors& in) -> Tensors {
                      return {RandomGenerator(0, in[0].backend()).uniform({expected.shape, expected.dtype})};
                    },
                    .reference = [=](const Arrays&) -> Arrays { return {expected}; },
                    .cpu_only = expected.dtype == f64});
  }
}

/// A function of the matrix [[a, b], [c, d]] that has a closed form.
struct ClosedForm {
  const char* op;
  Tensor (*call)(const Tensor& matrix);
  std::vector<double> (*values)(double a, double b, double c, double d);
};

using Values = std::vector<double>;

Values inverse_of(double a, double b, double c, double d) {
  const double determinant = a * d - b * c;
  return {d / determinant, -b / determinant, -c / determinant, a / determinant};
}

/// Ascending, where they are real.
Values eigenvalues_of(double a, double b, double c, double d) {
  const double radius = std::sqrt((a - d) * (a - d) / 4 + b * c);
  return {(a + d) / 2 - radius, (a + d) / 2 + radius};
}

const ClosedForm closed_forms[] = {
    {"lu", [](const Tensor& x) { return lu(x).upper; },
     [](double a, double b, double c, double d) { return Values{a, b, 0, d - c / a * b}; }},
    {"cholesky", cholesky,
     [](double a, double, double c, double d) {
       return Values{std::sqrt(a), 0, c / std::sqrt(a), std::sqrt(d - c * c / a)};
     }},
    {"solve", inverse, inverse_of},
    {"solve_triangular",
     [](const Tensor& x) { return solve_triangular(x, eye(2, 2, f64, x.backend()), Triangle::upper); },
     [](double a, double b, double, double d) { return inverse_of(a, b, 0, d); }},
    {"pseudo_inverse", [](const Tensor& x) { return pseudo_inverse(x); }, inverse_of},
    {"qr", [](const Tensor& x) { return abs(diagonal(qr(x).r)); },
     [](double a, double b, double c, double d) {
       return Values{std::hypot(a, c), (a * d - b * c) / std::hypot(a, c)};
     }},
    {"svd", singular_values,
     [](double a, double b, double c, double d) {
       const Values squares = eigenvalues_of(a * a + c * c, a * b + c * d, a * b + c * d, b * b + d * d);
       return Values{std::sqrt(squares[1]), std::sqrt(squares[0])};
     }},
    {"symmetric_eigen", symmetric_eigenvalues,
     [](double a, double, double c, double d) { return eigenvalues_of(a, c, c, d); }},
    {"eigen", [](const Tensor& x) { return sort(real(eigenvalues(x))); }, eigenvalues_of},
};

OP_TABLE(Decompositions) {
  Array batch = random.uniform({70, 2, 2}, 0.1, 1, f64);
  for (size_t i = 0; i < batch.values.size(); ++i) batch.values[i] += i % 4 % 3 == 0 ? 2 : 0;  // on the diagonal
  for (const ClosedForm& form : closed_forms) {
    rows.push_back({.op = form.op,
                    .label = "a batch of 2 by 2",
                    .inputs = {array_of(batch.shape, batch.values, f64)},
                    .call = [=](const Tensors& in) -> Tensors { return {flatten(form.call(in[0]))}; },
                    .reference = [=](const Arrays& in) -> Arrays {
                      Values all;
                      for (const double* x = in[0].values.data(); x < &in[0].values.back(); x += 4) {
                        for (const double value : form.values(x[0], x[1], x[2], x[3])) all.push_back(value);
                      }
                      return {array_of({std::ssize(all)}, all, f64)};
                    },
                    .tolerance = 1e-14,
                    .cpu_only = true});
  }
}

}  // namespace
}  // namespace treadle::testing
