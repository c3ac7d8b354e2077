// Each bound on the arguments of the tensor library, from both sides.
#include <gtest/gtest.h>

#include <cmath>

#include "support/errors.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/core/autograd.h"
#include "treadle/ops/numerics.h"

namespace treadle {
namespace {

using Doubles = std::vector<double>;

class Bounds : public ::testing::Test {
 protected:
  Tensor zeros(Shape shape, DType dtype = DType::f64) { return Tensor::zeros({std::move(shape), dtype}, *backend); }
  Tensor list(const Doubles& values, DType dtype = DType::f64) {
    return from_doubles(values, {{std::ssize(values)}, dtype}, *backend);
  }

  std::shared_ptr<Backend> backend = cpu::make_backend({.threads = 1});
  RandomGenerator random{1, *backend};
};

TEST_F(Bounds, OfEachIntegerDtype) {
  const std::tuple<DType, double, double> ranges[] = {
      {DType::u8, 0, 255}, {DType::i8, -128, 127}, {DType::i16, -32768, 32767}, {DType::i32, -0x1p31, 0x1p31 - 1}};
  for (const auto& [dtype, least, most] : ranges) {
    SCOPED_TRACE(name(dtype));
    for (const double value : {least, most}) {
      const auto whole = static_cast<int64_t>(value);
      EXPECT_EQ(item(scalar(value, dtype, *backend)), value);
      EXPECT_EQ(item(cast(list({value + (value == least ? -0.5 : 0.5)}), dtype)), value);
      EXPECT_EQ(item(random.integers({{1}, dtype}, whole, whole + 1)), value);
    }
    for (const double value : {least - 1, most + 1}) {
      const auto whole = static_cast<int64_t>(value);
      EXPECT_ERROR(scalar(value, dtype, *backend), "cannot be a constant of");
      EXPECT_ERROR(cast(list({value}), dtype), "does not fit in");
      EXPECT_ERROR(random.integers({{1}, dtype}, std::min<int64_t>(whole, 0), std::max<int64_t>(whole, 0) + 1),
                   "that fit");
    }
    EXPECT_ERROR(scalar(0.5, dtype, *backend), "0.5 cannot be a constant");
  }
  EXPECT_EQ(item(cast(list({-0x1p63}), DType::i64)), -0x1p63);
  EXPECT_ERROR(scalar(2, DType::boolean, *backend), "2 cannot be a constant of bool");
  EXPECT_ERROR(scalar(0, DType::q8_0, *backend), "cannot be a constant of q8_0");
}

TEST_F(Bounds, OfDraws) {
  EXPECT_ERROR(random.integers({{1}}, 0, 2), "fit f32, an integer dtype");
  EXPECT_ERROR(random.integers({{1}, DType::i64}, 3, 3), "integers: from 3 up to 3 must be 1 to");
  EXPECT_ERROR(random.integers({{1}, DType::i64}, -1, INT64_MAX), "from -1 up to 9223372036854775807");
  EXPECT_GE(item(random.integers({{1}, DType::i64}, 0, INT64_MAX)), 0);
  EXPECT_EQ(item(random.normal({{1}}, 3, 0)), 3);
  EXPECT_ERROR(random.normal({{1}}, INFINITY, 1), "normal: it lies at inf");
  EXPECT_ERROR(random.normal({{1}}, 0, INFINITY), "with a spread of inf");
  EXPECT_GT(item(max(random.uniform({{99}}, 0, 9))), 8);
  EXPECT_LT(item(min(random.uniform({{99}}, -9, 1), {})), -8);
  EXPECT_ERROR(random.uniform({{int64_t{1} << 31}}), "random: [2147483648] is 2^31 values or more.");
  EXPECT_EQ(item(sum(random.bernoulli({99}, 0))), 0);
  EXPECT_EQ(item(sum(random.bernoulli({99}, 1))), 99);
  for (const double chance : {-0.1, 1.1, double{NAN}})
    EXPECT_ERROR(random.bernoulli({1}, chance), "must be from 0 to 1");
  EXPECT_EQ(to_doubles(sort(random.choice(list({3, 1, 2}), 3, false))), (Doubles{1, 2, 3}));
  EXPECT_EQ(to_doubles(random.choice(list({7}), 2)), (Doubles{7, 7}));
  EXPECT_EQ(random.choice(list({}), 0).count(), 0);
  EXPECT_ERROR(random.choice(list({}), 1), "choice: 1 rows cannot be drawn from f64 [0].");
  EXPECT_ERROR(random.choice(list({7}), -1), "choice: -1 rows");
}

TEST_F(Bounds, OfProgressions) {
  EXPECT_ERROR(arange(int64_t{1} << 31, *backend), "the count is 2147483648");
  EXPECT_ERROR(arange(0, 0x1p31, 1, DType::f32, *backend), "must be fewer than 2^31 values");
  EXPECT_ERROR(arange(0, 1, INFINITY, DType::f32, *backend), "in steps of inf");
  EXPECT_ERROR(arange(0, NAN, 1, DType::f32, *backend), "from 0 to nan");
  EXPECT_EQ(linspace(2, 5, 0, DType::f64, *backend).count(), 0);
  EXPECT_EQ(to_doubles(linspace(2, 5, 1, DType::f64, *backend)), Doubles{2});
  EXPECT_ERROR(linspace(2, 5, -1, DType::f64, *backend), "linspace: the count is -1");
  EXPECT_ERROR(linspace(2, 5, int64_t{1} << 31, DType::f64, *backend), "linspace: the count is 2147483648");
  EXPECT_ERROR(item(zeros({2})), "item: x is f64 [2] but must have one value.");
}

TEST_F(Bounds, OfArrangements) {
  const Tensor x = zeros({2, 3});
  EXPECT_EQ(repeat(x, 0, 1).shape(), (Shape{2, 0}));
  EXPECT_ERROR(tile(x, -1, 1), "tile: times is -1");
  EXPECT_ERROR(squeeze(x, 0), "squeeze: dimension 0 of f64 [2, 3] must have size 1.");
  EXPECT_ERROR(stack({x, x, transposed(x)}), "stack: part 2 is f64 [3, 2] but must have the shape [2, 3].");
  EXPECT_ERROR(permute(x, {0}), "permute: the order [0]");
  EXPECT_ERROR(pad(x, {{0, 0}, {-1, 0}}), "none of them negative");
  EXPECT_ERROR(pad(x, {{0, -1}, {0, 0}}), "none of them negative");
  EXPECT_EQ(top_k(x, 0).values.shape(), (Shape{2, 0}));
  EXPECT_ERROR(top_k(x, -1), "top_k: the count is -1");
  EXPECT_ERROR(gather(x, zeros({2, 2}, DType::i32), 0), "broadcast but for dimension 0");
  EXPECT_ERROR(scatter(x, zeros({1, 3}, DType::i32), Tensor(), 0), "scatter: the values are undefined");
  EXPECT_ERROR(put_along(x, zeros({2, 1}, DType::i32), x),
               "put_along: values is f64 [2, 3] but must have the shape [2, 1]");
}

TEST_F(Bounds, OfReductions) {
  const Tensor x = list({4, 1, 9});
  EXPECT_ERROR(sum(x, -2), "no dimension -2");
  EXPECT_ERROR(sum(x, over({-2})), "no dimension -2");
  EXPECT_ERROR(sum(x, over({1})), "no dimension 1");
  EXPECT_EQ(max(zeros({0, 0})).shape(), (Shape{0, 1}));
  EXPECT_ERROR(argmin(fft(x), over_all()), "argmin: x is c128 [3], which has no ordered values");
  EXPECT_EQ(to_doubles(quantiles(x, {0, 1}, over_all())), (Doubles{1, 9}));
  EXPECT_ERROR(quantile(x, -0.01, 0), "the fraction is -0.01");
  EXPECT_ERROR(quantiles(x, {}, 0), "at least one fraction");
  EXPECT_EQ(to_doubles(quantiles(list({1, INFINITY}), {0, 0.25}, over_all())), (Doubles{1, INFINITY}));
}

TEST_F(Bounds, OfMatrices) {
  const Tensor a = diagonal_matrix(list({1, 1e-30, 0}));
  EXPECT_EQ(item(matrix_rank(a, 0)), 2);
  EXPECT_EQ(item(matrix_rank(a)), 1);
  EXPECT_ERROR(matrix_rank(a, -1), "matrix_rank: the cutoff is -1");
  // The default is epsilon times the longer side: 2.2e-16 * 8.
  const auto rank_with = [&](double second) {
    return item(matrix_rank(eye(8, 2, DType::f64, *backend) * list({1, second})));
  };
  EXPECT_EQ(rank_with(1.7e-15), 1);
  EXPECT_EQ(rank_with(1.9e-15), 2);
  EXPECT_ERROR(least_squares(zeros({2, 3, 3}), zeros({2})), "they must be [rows, columns]");
  EXPECT_ERROR(least_squares(a, zeros({})), "b is f64 []");
  EXPECT_ERROR(least_squares(a, zeros({3, 1, 1})), "b is f64 [3, 1, 1]");
  EXPECT_ERROR(einsum("ij->ii", {a}), "has i twice in its output");
  EXPECT_ERROR(einsum("ii", {zeros({2, 3})}), "needs size 2 for dimension 1 of operand 0");
  EXPECT_ERROR(einsum("", {Tensor()}), "which is undefined");
  EXPECT_ERROR(einsum("i{", {a}), "only letters");
  EXPECT_EQ(einsum("za,ZA", {zeros({1, 2}), zeros({3, 4})}).shape(), (Shape{4, 3, 2, 1}));
  EXPECT_ERROR(tanh(fft(a)), "tanh: c128 [3, 3] is complex.");
  EXPECT_ERROR(make_complex(fft(a), 0), "make_complex: c128 [3, 3] is complex.");
  EXPECT_ERROR(irfft(zeros({1})), "irfft: the length for f64 [1] is 0");
}

TEST_F(Bounds, AnEmptyViewHasAGradientOfZeros) {
  const Tensor x = make_parameter(list({1, 2}));
  EXPECT_EQ(to_doubles(gradients(sum(x.as_strided({0}, {1})), {x})[0]), (Doubles{0, 0}));
}

}  // namespace
}  // namespace treadle
