// Treadle's side of each case in tests/fixtures/numerics/make.py. A vector's sign or phase is free, so only its
// magnitudes are compared here; properties_test.cpp checks the rest.
#include "numerics/calls.h"

#include "treadle/ops/numerics.h"

namespace treadle::testing {
namespace {

Over axes(const Given& in) {
  std::vector<int> dimensions;
  for (size_t i = 0; i < in.options.size(); ++i) dimensions.push_back(in.number(i));
  return over(dimensions);
}

#define CALL(name, ...) {#name, [](const Given& in) { return Tensors{__VA_ARGS__}; }}

Tensors functions(const Given& in) {
  Tensors results;
  using Function = Tensor (*)(const Tensor&);
  for (const Function function : std::vector<Function>{exp, log, sqrt, tanh, erf, sin, cos, expm1, log1p, log2, log10,
                                                       tan, asin, acos, atan, sinh, cosh}) {
    results.push_back(function(in[0]));
  }
  return results;
}

Tensors distances(const Given& in) {
  Tensors results;
  for (int i = 0; i < in.number(0); ++i)
    results.push_back(pairwise_distances(in[0], in[1], static_cast<DistanceMetric>(i)));
  return results;
}

Tensors paddings(const Given& in) {
  Tensors results;
  for (const PadMode mode : {PadMode::constant, PadMode::edge, PadMode::reflect, PadMode::symmetric, PadMode::wrap}) {
    results.push_back(pad(in[0], {{1, 0}, {2, 7}}, {.mode = mode, .value = 9}));
  }
  return results;
}

Tensors ordered_eigen(const Given& in) {
  const auto order = [](const Tensor& values) { return argsort(real(values) + imaginary(values) / 1000); };
  const Tensor alone = eigenvalues(in[0]);
  const auto [values, vectors] = eigen(in[0]);
  return {take(alone, order(alone), 0), abs(take(vectors, order(values), 1))};
}

Tensors transforms(const Given& in) {
  const FftOptions options{in.number(0), in.number(1), static_cast<FftScaling>(in.number(2))};
  return {fft(in[1], options), ifft(in[1], options), rfft(in[0], options), irfft(in[1], options)};
}

Tensors all_of(const TopValues& top) { return {top.values, top.indices}; }
Tensors all_of(const UniqueValues& found) { return {found.values, found.first, found.inverse, found.counts}; }
Tensors all_of(const LuFactors& factors) { return {factors.rows, factors.lower, factors.upper}; }
Tensors all_of(const QrFactors& factors) { return {factors.q, factors.r}; }
Tensors all_of(const SingularFactors& factors) { return {abs(factors.u), factors.values, abs(factors.vt)}; }
Tensors all_of(const Eigenpairs& pairs) { return {pairs.values, abs(pairs.vectors)}; }
Tensors all_of(const LeastSquaresFit& fit) { return {fit.solution, fit.rank, fit.singular_values}; }

const std::vector<Call> table = {
    CALL(add, in[0] + in[1]),
    CALL(multiply, in[0] * in[1]),
    CALL(compare, equal(in[0], in[1]), not_equal(in[0], in[1]), less(in[0], in[1]), greater_equal(in[0], in[1]),
         logical_xor(in[0], in[1]), maximum(in[0], in[1]), minimum(in[0], in[1])),
    CALL(where, where(greater(in[0], 0), in[0], in[1])),
    CALL(arithmetic, in[0] - in[1], in[0] / in[1], -in[0], abs(in[0]), sign(in[0])),
    CALL(divmod, floor_divide(in[0], in[1]), remainder(in[0], in[1])),
    CALL(numbers, in[0] + 3, in[0] * 0.5, in[0] / 256, less(in[0], 1000), clip(in[0], 1, 5)),
    CALL(roots, sqrt(in[0]), in[0] / make_complex(scalar(3, DType::f64, *in.backend), 4) * 25),
    CALL(power, power(in[0], in[1])),
    CALL(classify, is_nan(in[0]), is_infinite(in[0]), is_finite(in[0]), is_close(in[0], in[0].slice(1, 0, 1) + 1e-9)),
    {"functions", functions},
    CALL(rounding, floor(in[0]), ceil(in[0]), round(in[0]), trunc(in[0])),
    CALL(cast, cast(in[0], find_dtype(in.options[0]).value())),
    CALL(complex, in[0] - in[1], in[0] * in[1], in[0] / in[1], abs(in[1]), angle(in[1]), conjugate(in[1]), exp(in[0]),
         log(in[1]), sqrt(in[1]), sin(in[0]), cos(in[0]), matmul(in[0], in[1])),

    CALL(moments, sum(in[0], axes(in)), prod(in[0], axes(in)), mean(in[0], axes(in)), variance(in[0], axes(in)),
         any(in[0], axes(in)), all(in[0], axes(in)), standard_deviation(in[0], axes(in), 1)),
    CALL(extremes, min(in[0], axes(in)), max(in[0], axes(in).kept())),
    CALL(places, argmin(in[0], in.number(0)), argmax(in[0], axes(in).kept())),
    CALL(running, cumsum(in[0], in.number(0)), cumprod(in[0], in.number(0)), cummax(in[0], in.number(0)),
         cummin(in[0], in.number(0))),
    CALL(lengths, euclidean_norm(in[0], over({1})), log_sum_exp(in[0], over({1})), differences(in[0])),
    CALL(quantiles, quantiles(in[0], {0, 0.1, 0.5, 0.75, 1}, axes(in)), median(in[0], axes(in))),
    CALL(covariance, covariance(in[0]), correlation(in[0])),
    {"distances", distances},

    CALL(sort, sort(in[0], in.number(0)), argsort(in[0], in.number(0))),
    CALL(top_k, all_of(top_k(in[0], in.number(0), in.number(1)))),
    CALL(unique, all_of(unique(in[0]))),
    CALL(mask, masked_select(in[0], in[1]), nonzero(in[1])),
    CALL(bincount, bincount(in[0], in.number(0))),
    CALL(take, take(in[0], in[1], in.number(0))),
    CALL(gather, gather(in[0], in[1], in.number(0))),
    CALL(scatter, scatter(in[0], in[1], in[2], in.number(0)), scatter(in[0], in[1], in[2], in.number(0), Combine::add)),
    CALL(arrange, permute(in[0], {2, 0, 1}), stack({in[0], in[0]}, 2), flip(in[0], 1), roll(in[0], -4, 1),
         repeat(in[0], 2, 1), tile(in[0], 2, 1)),
    {"pad", paddings},
    CALL(diagonals, diagonal(in[0], in.number(0)), lower_triangle(in[0], in.number(0)),
         upper_triangle(in[0], in.number(0)), eye(3, 4, DType::f64, *in.backend, in.number(0)), trace(in[0]),
         diagonal_matrix(flatten(in[0].slice(0, 0, 1)))),
    CALL(ranges, arange(1, 2, 0.3, DType::f64, *in.backend), arange(5, -2, -3, DType::i64, *in.backend),
         arange(3, 1, 1, DType::f32, *in.backend), linspace(0, 1, 7, DType::f64, *in.backend),
         linspace(-3, 3, 5, DType::i16, *in.backend), fft_frequencies(5, 0.1, *in.backend),
         fft_frequencies(4, 1, *in.backend)),

    CALL(matmul, matmul(in[0], in[1])),
    CALL(einsum, einsum(in.options[0], in.tensors)),
    CALL(solve, solve(in[0], in[1]), solve(in[0], squeeze(in[1].slice(1, 0, 1), 1)), inverse(in[0])),
    CALL(inverse, inverse(in[0])),
    CALL(determinant, determinant(in[0]), log_determinant(in[0]).sign, log_determinant(in[0]).log_magnitude),
    CALL(lu, all_of(lu(in[0]))),
    CALL(triangular, solve_triangular(in[0], in[1], Triangle::lower), solve_triangular(in[0], in[1], Triangle::upper)),
    CALL(cholesky, cholesky(in[0]), cholesky_solve(cholesky(in[0]), in[1])),
    CALL(symmetric_eigenvalues, symmetric_eigenvalues(in[0])),
    CALL(symmetric_eigen, all_of(symmetric_eigen(in[0]))),
    {"eigen", ordered_eigen},
    CALL(qr, all_of(qr(in[0]))),
    CALL(complete_qr, all_of(qr(in[0], Basis::complete))),
    CALL(svd, all_of(svd(in[0]))),
    CALL(singular_values, singular_values(in[0])),
    CALL(pseudo_inverse, pseudo_inverse(in[0]), matrix_rank(in[0])),
    CALL(least_squares, all_of(least_squares(in[0], in[1]))),
    CALL(residuals, least_squares(in[0], in[1]).residuals),

    {"fft", transforms},
    CALL(fft2, fft2(in[1]), ifft2(in[1]), rfft2(in[0]), irfft2(in[1])),
};

}  // namespace

const std::vector<Call>& calls() { return table; }

}  // namespace treadle::testing
