// Identities on seeded inputs of many sizes, the distributions, and what the ops refuse.
#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "support/errors.h"
#include "support/stand_in_backend.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/core/autograd.h"
#include "treadle/core/kernel_table.h"
#include "treadle/ops/numerics.h"

namespace treadle {
namespace {

constexpr DType f64 = DType::f64;

double gap(const Tensor& a, const Tensor& b) { return item(euclidean_norm(a - b, over_all())); }

/// Relative to the size of b.
#define EXPECT_CLOSE(a, b, tolerance) EXPECT_LE(gap(a, b), (tolerance) * gap(b, scalar(0, f64, (b).backend())))

class Numerics : public ::testing::Test {
 protected:
  Tensor normal(Shape shape) { return random.normal({std::move(shape), f64}); }
  Tensor matrix(Shape shape, const std::vector<double>& values) {
    return from_doubles(values, {std::move(shape), f64}, *backend);
  }
  int64_t size_up_to(int64_t most) { return random.integers({{}, DType::i64}, 1, most + 1).read<int64_t>()[0]; }

  void expect_orthonormal(const Tensor& q) {
    const Tensor identity = eye(q.size(1), q.size(1), f64, *backend);
    EXPECT_CLOSE(matmul(transposed(q), q), identity, 1e-13);
  }

  std::shared_ptr<Backend> backend = cpu::make_backend({.threads = 2});
  RandomGenerator random{7, *backend};
};

// Small whole numbers make every sum exact, so the product of integers is the reference, bit for bit.
TEST_F(Numerics, ProductsAreExactForEveryLayoutAndInstructionSet) {
  const std::vector<Shape> sizes = {{1, 300, 37}, {203, 5000, 1}, {7, 9000, 5}, {197, 260, 150}, {13, 3, 401}};
  for (const Shape& size : sizes) {
    const Tensor a = random.integers({{size[0], size[1]}, DType::i64}, -9, 9);
    const Tensor b = random.integers({{size[1], size[2]}, DType::i64}, -9, 9);
    const std::vector<double> expected = to_doubles(matmul(a, b));
    const std::vector<double> gram = to_doubles(matmul(transposed(b), b));
    for (const std::string& set : cpu::instruction_sets()) {
      SCOPED_TRACE(to_string(size) + " on " + set);
      const auto other = cpu::make_backend({.threads = 3, .instruction_set = set});
      const auto layouts = [&](const Tensor& x) {
        const Tensor rows = cast(x, f64).to(*other);
        return std::vector{rows, transposed(copy(transposed(rows)))};
      };
      for (const Tensor& right : layouts(b)) {
        for (const Tensor& left : layouts(a)) EXPECT_TRUE(matmul(left, right).read<double>() == expected);
        EXPECT_TRUE(matmul(transposed(right), right).read<double>() == gram);
      }
    }
  }
}

TEST_F(Numerics, TheNumberOfThreadsChangesNoBit) {
  const auto results = [](int threads) {
    const auto own = cpu::make_backend({.threads = threads});
    const Tensor x = RandomGenerator(3, *own).normal({{4500, 13}, f64});
    const Tensor wide = x.reshape({195, 300});
    const Tensor column = flatten(x.slice(1, 0, 1));
    std::vector<Tensor> parts = {
        matmul(transposed(x), x), matmul(column, x), matmul(transposed(wide), wide),           sum(x, 0),
        mean(x, over_all()),      real(fft(wide)),   least_squares(x, square(column)).solution};
    for (Tensor& part : parts) part = flatten(part);
    return concatenate(parts, 0).read<double>();
  };
  EXPECT_TRUE(results(1) == results(3));
}

TEST_F(Numerics, LongSumsKeepTheirDigits) {
  EXPECT_NEAR(item(sum(full({{1'000'000}, f64}, 0.1, *backend))), 100'000, 1e-9);  // in order, the error is 1.3e-6
  for (const double total : to_doubles(sum(full({{70'001, 11}, f64}, 0.1, *backend), 0)))
    EXPECT_NEAR(total, 7000.1, 1e-10);
}

TEST_F(Numerics, SquareFactorsMultiplyBack) {
  for (int round = 0; round < 12; ++round) {
    const int64_t size = size_up_to(70);
    SCOPED_TRACE(size);
    const Tensor a = normal({size, size});
    const LuFactors factors = lu(a);
    EXPECT_CLOSE(matmul(factors.lower, factors.upper), take(a, factors.rows), 1e-13);
    EXPECT_CLOSE(solve(a, matmul(a, a)), a, 1e-9);
    const Tensor positive = matmul(a, transposed(a));
    const Tensor lower = cholesky(positive);
    EXPECT_CLOSE(matmul(lower, transposed(lower)), positive, 1e-13);
    const auto [values, vectors] = symmetric_eigen(positive);
    expect_orthonormal(vectors);
    EXPECT_CLOSE(matmul(positive, vectors), vectors * values, 1e-13);
    const Eigenpairs general = eigen(a);
    EXPECT_CLOSE(matmul(a, general.vectors), general.vectors * general.values, 1e-12);
    EXPECT_NEAR(item(log_determinant(a).log_magnitude), item(sum(log(abs(general.values)))), 1e-8);
  }
}

TEST_F(Numerics, OrthogonalFactorsMultiplyBackAtAnyRank) {
  for (int round = 0; round < 16; ++round) {
    const int64_t rows = size_up_to(80);
    const int64_t columns = size_up_to(80);
    const int64_t k = std::min(rows, columns);
    const int64_t rank = round % 2 == 0 ? k : size_up_to(k);
    SCOPED_TRACE(to_string(Shape{rows, columns, rank}));
    // In every fourth round, all singular values but the zeros are 1.
    const Tensor weights = round % 4 == 1 ? matrix({}, {1}) : random.uniform({{rank}, f64}, 0.01, 1);
    const Tensor a = matmul(qr(normal({rows, rank})).q * weights, transposed(qr(normal({columns, rank})).q));
    for (const Basis basis : {Basis::reduced, Basis::complete}) {
      const auto [q, r] = qr(a, basis);
      const auto [u, values, vt] = svd(a, basis);
      for (const Tensor& factor : {q, u, transposed(vt)}) expect_orthonormal(factor);
      EXPECT_CLOSE(matmul(q, upper_triangle(r)), a, 1e-13);
      EXPECT_CLOSE(matmul(u.slice(1, 0, k) * values, vt.slice(0, 0, k)), a, 1e-13);
    }
    EXPECT_EQ(item(matrix_rank(a, 1e-10)), rank);
    const Tensor p = pseudo_inverse(a, 1e-10);
    EXPECT_CLOSE(matmul(a, matmul(p, a)), a, 1e-11);
    EXPECT_CLOSE(matmul(p, matmul(a, p)), p, 1e-11);
  }
}

TEST_F(Numerics, TheErrorsOfALeastSquaresFitAreOrthogonalToTheColumns) {
  for (const int64_t rows : {9, 1023, 1024, 40'003}) {
    const Tensor a = normal({rows, 6});
    const Tensor b = normal({rows, 2});
    const Tensor fitted = matmul(a, least_squares(a, b).solution);
    EXPECT_CLOSE(matmul(transposed(a), fitted), matmul(transposed(a), b), 1e-11) << rows;
  }
}

TEST_F(Numerics, TheTransformOfAnyLengthFindsAWaveAndIsUndone) {
  std::vector<int64_t> lengths = {961, 1000, 1024, 2 * 1009, 10'007};
  for (int64_t length = 1; length <= 75; ++length) lengths.push_back(length);
  for (const int64_t length : lengths) {
    SCOPED_TRACE(length);
    const auto n = static_cast<double>(length);
    const auto cycles = static_cast<double>(size_up_to(length) - 1);
    const Tensor steps = arange(0, n, 1, f64, *backend);
    const Tensor wave = exp(make_complex(0, remainder(steps * cycles, n) * (2 * std::numbers::pi / n)));
    EXPECT_CLOSE(fft(wave), equal(steps, cycles) * n, 1e-14);
    const Tensor x = normal({2, length});
    EXPECT_CLOSE(irfft(rfft(x), {.length = length}), x, 1e-14);
    EXPECT_CLOSE(ifft2(fft2(x)), x, 1e-14);
  }
}

TEST_F(Numerics, TheMaximumIsTheLastSortedValue) {
  for (const Shape& shape : {Shape{3001}, {700, 11}, {3, 600}}) {
    const Tensor x = normal(shape) - 5;
    for (const int dimension : {0, -1}) {
      const Tensor sorted = sort(x, dimension);
      EXPECT_GE(item(min(differences(sorted, dimension), over_all())), 0);
      EXPECT_EQ(gap(max(x, dimension), sorted.slice(dimension, x.size(dimension) - 1, x.size(dimension))), 0);
      EXPECT_EQ(gap(min(x, dimension), sorted.slice(dimension, 0, 1)), 0);
    }
    EXPECT_TRUE(std::isnan(item(max(scatter(flatten(x), arange(1, *backend) + 9, NAN, 0)))));
  }
}

TEST_F(Numerics, UniqueValuesRebuildTheirSource) {
  for (int round = 0; round < 20; ++round) {
    const Tensor x = random.integers({{size_up_to(200)}, DType::i16}, -20, 20);
    const UniqueValues found = unique(x);
    EXPECT_EQ(gap(take(found.values, found.inverse), x), 0);
    EXPECT_EQ(gap(take(x, found.first), found.values), 0);
    EXPECT_EQ(item(sum(found.counts)), x.count());
    EXPECT_EQ(item(all(greater(differences(found.values), 0), over_all())), 1);
  }
}

// Kolmogorov and Smirnov: the greatest distance between the two distribution functions, times the root of the count,
// passes 2 once in 1,500 seeds.
TEST_F(Numerics, DrawsFollowTheirDistributions) {
  constexpr int64_t count = 20'001;
  const Tensor even = linspace(0, 1, count, f64, *backend);
  const auto distance = [&](const Tensor& fractions) {
    return item(max(abs(sort(fractions) - even))) * std::sqrt(count);
  };
  for (const DType dtype : {DType::f32, f64}) {
    const TensorSpec spec{{count}, dtype};
    EXPECT_LT(distance((random.uniform(spec, -1, 3) + 1) / 4), 2);
    EXPECT_LT(distance((erf((random.normal(spec, 5, 2) - 5) / std::sqrt(8.0)) + 1) / 2), 2);
    EXPECT_LT(distance(exp(random.exponential(spec, 3) / -3)), 2);
    EXPECT_LT(distance(exp(-exp((1 - random.gumbel(spec, 1, 2)) / 2))), 2);
    const Tensor x = (random.laplace(spec, 1, 2) - 1) / 2;
    EXPECT_LT(distance((1 - sign(x) * expm1(-abs(x))) / 2), 2);
  }
  constexpr int64_t range = int64_t{3} << 61;  // at which a plain remainder would double the first third
  EXPECT_LT(distance(random.integers({{count}, DType::i64}, -range, 0) / -static_cast<double>(range)), 2);
  EXPECT_NEAR(item(mean(random.bernoulli({count}, 0.3), over_all())), 0.3, 0.012);
  const Tensor odds = matrix({3}, {0.2, 0, 0.8});
  EXPECT_CLOSE(bincount(random.categorical(log(odds).broadcast_to({count, 3})), 3) / count, odds, 0.02);
  const Tensor order = random.permutation(count);
  EXPECT_EQ(gap(sort(order), arange(count, *backend)), 0);
  EXPECT_NEAR(to_doubles(correlation(stack({order, even}, 1)))[1], 0, 0.03);
  EXPECT_EQ(unique(random.choice(even, 5000, false)).values.count(), 5000);
  EXPECT_NEAR(unique(random.choice(even, count)).values.count(), count * (1 - std::exp(-1)), 200);
}

TEST_F(Numerics, ASeedAndADrawDecideTheValues) {
  RandomGenerator first(1, *backend);
  const std::vector<double> values = to_doubles(first.uniform({{9}}));
  EXPECT_EQ(values, to_doubles(RandomGenerator(1, *backend).uniform({{9}})));
  EXPECT_NE(values, to_doubles(RandomGenerator(1 + (uint64_t{1} << 32), *backend).uniform({{9}})));
  EXPECT_NE(values, to_doubles(first.uniform({{9}})));
  EXPECT_EQ(to_string(first.normal({{0, 3}, DType::bf16})), "bf16 [0, 3]");
}

TEST_F(Numerics, SingularAndNonFiniteMatricesAreErrors) {
  const Tensor singular = arange(1, 10, 1, f64, *backend).reshape({3, 3});
  EXPECT_ERROR(inverse(singular), "solve: the matrix is singular", "least_squares");
  EXPECT_ERROR(solve(stack({eye(3, 3, f64, *backend), singular * 0}), normal({3})), "solve: matrix 1 is singular");
  EXPECT_ERROR(cholesky(singular), "cholesky: the matrix is not positive definite");
  EXPECT_ERROR(solve_triangular(singular - 5, normal({3}), Triangle::upper), "a zero on its diagonal");
  const Tensor wild = matrix({2, 2}, {1, 2, NAN, 4});
  for (const auto function : {determinant, inverse, cholesky, singular_values, eigenvalues, symmetric_eigenvalues}) {
    EXPECT_ERROR(function(wild), "has nan in row 1, column 0");
    EXPECT_ERROR(function(normal({3})), "rank 2 or more");
  }
  EXPECT_ERROR(solve(normal({2, 2}), matrix({2}, {1, INFINITY})), "right-hand side with inf in row 1");
  EXPECT_ERROR(lu(normal({2, 3})), "lu: a is [2, 3] but must be square");
  EXPECT_ERROR(solve(normal({2, 2}), normal({3})), "solve: a is [2, 2] but b is [3]");
  EXPECT_ERROR(least_squares(normal({4, 2}), normal({3})), "least_squares: a is f64 [4, 2] and b is f64 [3]");
  EXPECT_ERROR(qr(fft(singular)), "qr: c128 [3, 3] is complex");
  const Tensor parameter = make_parameter(normal({3, 2}));
  EXPECT_ERROR(gradients(sum(qr(parameter, Basis::complete).q, over_all()), {parameter}), "qr: a complete basis");
}

TEST_F(Numerics, BadArgumentsAreNamed) {
  const Tensor x = normal({2, 3});
  const Tensor whole = arange(-1, 2, 1, DType::i64, *backend);
  EXPECT_ERROR(floor_divide(whole, whole), "divided by zero");
  EXPECT_ERROR(power(2, whole), "no integer power -1");
  EXPECT_ERROR(cast(whole, DType::i8) + 200, "add: the number 200 does not fit in i8");
  EXPECT_ERROR(cast(matrix({}, {0x1p63}), DType::i64), "does not fit in i64");
  EXPECT_ERROR(cast(fft(x), f64), "cast: c128 [2, 3] is complex");
  EXPECT_ERROR(less(fft(x), 0), "less: c128 [2, 3] is complex");
  EXPECT_ERROR(mean(x, over({0, -2})), "mean: dimension -2 is named twice");
  EXPECT_ERROR(variance(x, 2), "variance: x is f64 [2, 3], which has no dimension 2");
  EXPECT_ERROR(min(normal({0}), over_all()), "min:", "no values");
  EXPECT_ERROR(median(normal({0}), over_all()), "quantile:", "no values");
  EXPECT_ERROR(quantile(x, 50, 0), "quantile: the fraction is 50");
  EXPECT_ERROR(top_k(x, 4), "top_k: the count is 4");
  EXPECT_ERROR(take(x, whole - 3, 1), "the index -4 is outside a dimension of size 3");
  EXPECT_ERROR(gather(x, whole, 0), "gather:", "one rank");
  EXPECT_ERROR(scatter(whole, whole, 0.5, 0), "scatter: the values are f64");
  EXPECT_ERROR(permute(x, {1, -1}), "permute: the order [1, -1]");
  EXPECT_ERROR(pad(x, {{1, 1}}), "pad:", "2 pairs");
  EXPECT_ERROR(pad(normal({0}), {{1, 1}}, {.mode = PadMode::edge}), "pad:", "is empty");
  EXPECT_ERROR(pairwise_distances(x, transposed(x)), "pairwise_distances: b is f64 [3, 2]");
  EXPECT_ERROR(arange(0, 1, 0, f64, *backend), "arange:", "steps of 0");
  EXPECT_ERROR(fft(normal({0})), "fft: the length");
  EXPECT_ERROR(rfft(fft(x)), "rfft:", "must be real");
  EXPECT_ERROR(random.normal({{1}, DType::i32}), "normal: the dtype is i32");
  EXPECT_ERROR(random.uniform({{1}}, 2, 1), "uniform:", "not negative");
  EXPECT_ERROR(random.integers({{1}, DType::u8}, 0, 257), "integers:", "fit u8");
  EXPECT_ERROR(random.choice(x, 3, false), "choice: 3 rows");
  EXPECT_ERROR(einsum("ij,jk", {x, x}), "einsum:", "needs size 3 for dimension 0 of operand 1");
  EXPECT_ERROR(einsum("ij,jk", {x}), "2 terms, but there are 1 operands");
  EXPECT_ERROR(einsum("ijk", {x}), "operand 0, which is f64 [2, 3]");
  EXPECT_ERROR(einsum("ij->k", {x}), "k in its output, but in no operand");
  EXPECT_ERROR(einsum("i1", {x}), "only letters");
  EXPECT_ERROR(einsum("...->", {x}), "in its output too");
}

/// Computes on the host, and refuses the dtypes that the CUDA backend does.
class StandInGpu final : public testing::StandInBackend {
 public:
  StandInGpu() { label = "cuda"; }
  std::unique_ptr<Kernel> prepare(const Node& node) override {
    return has_numerics_dtype(node) ? nullptr : host->prepare(node);
  }
  std::unique_ptr<Executable> compile(std::span<const Step> steps) override { return host->compile(steps); }
};

TEST_F(Numerics, AGpuIsNeverGivenADtypeThatItLacks) {
  const auto gpu = std::make_shared<StandInGpu>();
  const Tensor x = linspace(1, 9, 9, DType::f32, *gpu).reshape({3, 3});
  EXPECT_ERROR(svd(x), "copy: the cuda backend has no kernel for f32 [3, 3] that gives f64.");
  EXPECT_ERROR(sum(normal({2}).to(*gpu)), "sum: the cuda backend has no kernel for f64 [2]");
  EXPECT_EQ(item(median(cast(x, DType::f16), over_all())), 5);
  EXPECT_EQ(item(min(covariance(x), over_all())), 9);
  EXPECT_EQ(item(all(is_finite(RandomGenerator(1, *gpu).normal({{5}})), over_all())), 1);
}

}  // namespace
}  // namespace treadle
