// Decompositions, Fourier transforms and random draws.
#include <array>

#include "tensor.h"
#include "treadle/nn/initializers.h"
#include "treadle/ops/numerics.h"

namespace treadle::python {
namespace {

using Tensors = std::vector<Tensor>;
using Length = std::optional<int64_t>;
using Cutoff = std::optional<double>;

Tensors decompose(std::string_view method, const Tensor& a, bool complete) {
  const Basis basis = complete ? Basis::complete : Basis::reduced;
  const auto both = [](const auto& factors) {
    const auto& [first, second] = factors;
    return Tensors{first, second};
  };
  const auto all = [](const auto& factors) {
    const auto& [first, second, third] = factors;
    return Tensors{first, second, third};
  };
  switch (place_of("The method", method, {"lu", "svd", "qr", "eigh", "eig", "slogdet"})) {
    case 0: return all(lu(a));
    case 1: return all(svd(a, basis));
    case 2: return both(qr(a, basis));
    case 3: return both(symmetric_eigen(a));
    case 4: return both(eigen(a));
    default: return both(log_determinant(a));
  }
}

Tensors fit_squares(const Tensor& a, const Tensor& b, Cutoff cutoff) {
  const auto [solution, residuals, rank, values] = least_squares(a, b, cutoff);
  return {solution, residuals, rank, values};
}

Tensor solve_triangle(const Tensor& a, const Tensor& b, bool lower) {
  return solve_triangular(a, b, lower ? Triangle::lower : Triangle::upper);
}

Tensor distances(const Tensor& a, const Tensor& b, std::string_view metric) {
  const int place = place_of("cdist: metric", metric, {"euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine"});
  return pairwise_distances(a, b, static_cast<DistanceMetric>(place));
}

int transform_named(std::string_view kind) { return place_of("The transform", kind, {"fft", "ifft", "rfft", "irfft"}); }

FftScaling scaling_named(std::string_view norm) {
  return static_cast<FftScaling>(place_of("norm", norm, {"backward", "forward", "ortho"}));
}

Tensor fourier(std::string_view kind, const Tensor& x, Length length, int axis, std::string_view norm) {
  return std::array{fft, ifft, rfft, irfft}.at(transform_named(kind))(x, {length, axis, scaling_named(norm)});
}

Tensor fourier2(std::string_view kind, const Tensor& x, Length rows, Length columns, std::string_view norm) {
  return std::array{fft2, ifft2, rfft2, irfft2}.at(transform_named(kind))(x, {rows, columns, scaling_named(norm)});
}

Tensor frequencies(int64_t length, double spacing) { return fft_frequencies(length, spacing, device_named("cpu")); }

void open_generator(RandomGenerator* self, uint64_t seed) { new (self) RandomGenerator(seed, device_named("cpu")); }

Tensor draw(RandomGenerator& self, std::string_view kind, const Shape& shape, std::string_view dtype, double first,
            double second) {
  constexpr std::array draws{&RandomGenerator::uniform, &RandomGenerator::normal, &RandomGenerator::laplace,
                             &RandomGenerator::gumbel};
  const TensorSpec spec{shape, dtype_named(dtype)};
  if (kind == "exponential") return self.exponential(spec, first);
  const auto chosen = draws.at(place_of("The distribution", kind, {"uniform", "normal", "laplace", "gumbel"}));
  return (self.*chosen)(spec, first, second);
}

Tensor integers(RandomGenerator& self, const Shape& shape, std::string_view dtype, int64_t low, int64_t high) {
  return self.integers({shape, dtype_named(dtype)}, low, high);
}

Tensor initial(RandomGenerator& self, std::string_view rule, const Shape& shape, double gain) {
  using namespace initializers;
  constexpr std::array rules{truncated_normal, xavier_uniform, xavier_normal,
                             kaiming_uniform,  kaiming_normal, orthogonal};
  const int place = place_of(
      "The rule", rule,
      {"truncated_normal", "xavier_uniform", "xavier_normal", "kaiming_uniform", "kaiming_normal", "orthogonal"});
  return rules.at(place)(gain)(shape, self);
}

}  // namespace

void bind_tensor_numerics(nb::module_& module) {
  module.def("decompose", &decompose, Computes());
  module.def("least_squares", &fit_squares, "a"_a, "b"_a, "cutoff"_a, Computes());
  module.def("matrix_rank", &matrix_rank, "a"_a, "cutoff"_a, Computes());
  module.def("pseudo_inverse", &pseudo_inverse, "a"_a, "cutoff"_a, Computes());
  module.def("solve_triangular", &solve_triangle, Computes());
  module.def("distances", &distances, Computes());
  module.def("fourier", &fourier, "kind"_a, "x"_a, "length"_a, "axis"_a, "norm"_a, Computes());
  module.def("fourier2", &fourier2, "kind"_a, "x"_a, "rows"_a, "columns"_a, "norm"_a, Computes());
  module.def("fft_frequencies", &frequencies, Computes());
  nb::class_<RandomGenerator>(module, "GeneratorHandle", "The library's generator, which treadle.random holds.")
      .def("__init__", &open_generator, Computes())
      .def("draw", &draw, Computes())
      .def("integers", &integers, Computes())
      .def("initial", &initial, Computes())
      .def("bernoulli", &RandomGenerator::bernoulli, Computes())
      .def("permutation", &RandomGenerator::permutation, Computes())
      .def("choice", &RandomGenerator::choice, Computes())
      .def("categorical", &RandomGenerator::categorical, Computes());
}

}  // namespace treadle::python
