// The ops that share a signature, each under NumPy's name.
#include <map>

#include "tensor.h"
#include "treadle/base/format.h"
#include "treadle/ops/numerics.h"

namespace treadle::python {
namespace {

template <class Function>
using Table = std::map<std::string_view, Function*>;

/// Never destroyed, so that a daemon thread may be in a call at exit.
template <class Function>
const Table<Function>& table(std::initializer_list<typename Table<Function>::value_type> rows) {
  return *new Table<Function>(rows);
}

template <class Function>
Function* find(const Table<Function>& functions, std::string_view name) {
  const auto found = functions.find(name);
  if (found == functions.end()) fail(ErrorKind::invalid_argument, "There is no such function as {}.", name);
  return found->second;
}

const auto& of_one = table<Tensor(const Tensor&)>({
    {"negative", operator-}, {"abs", abs}, {"sign", sign}, {"square", square}, {"sqrt", sqrt}, {"exp", exp},
    {"expm1", expm1}, {"log", log}, {"log1p", log1p}, {"log2", log2}, {"log10", log10}, {"erf", erf}, {"sin", sin},
    {"cos", cos}, {"tan", tan}, {"asin", asin}, {"acos", acos}, {"atan", atan}, {"sinh", sinh}, {"cosh", cosh},
    {"tanh", tanh}, {"floor", floor}, {"ceil", ceil}, {"round", round}, {"trunc", trunc}, {"logical_not", logical_not},
    {"isnan", is_nan}, {"isinf", is_infinite}, {"isfinite", is_finite}, {"real", real}, {"imag", imaginary},
    {"conj", conjugate}, {"angle", angle}, {"copy", copy}, {"contiguous", contiguous}, {"nonzero", nonzero},
    {"trace", trace}, {"diag_embed", diagonal_matrix}, {"corrcoef", correlation}, {"cholesky", cholesky},
    {"inv", inverse}, {"det", determinant}, {"svdvals", singular_values}, {"eigvals", eigenvalues},
    {"eigvalsh", symmetric_eigenvalues}});

const auto& of_operands = table<Tensor(const Operand&, const Operand&)>({
    {"add", operator+}, {"subtract", operator-}, {"multiply", operator*}, {"divide", operator/},
    {"floor_divide", floor_divide}, {"remainder", remainder}, {"power", power}, {"maximum", maximum},
    {"minimum", minimum}, {"atan2", atan2}, {"hypot", hypot}, {"equal", equal}, {"not_equal", not_equal},
    {"less", less}, {"less_equal", less_equal}, {"greater", greater}, {"greater_equal", greater_equal}});

const auto& of_two = table<Tensor(const Tensor&, const Tensor&)>({{"logical_and", logical_and},
                                                                  {"logical_or", logical_or},
                                                                  {"logical_xor", logical_xor},
                                                                  {"matmul", matmul},
                                                                  {"solve", solve},
                                                                  {"cholesky_solve", cholesky_solve}});

const auto& reductions = table<Tensor(const Tensor&, const Over&)>({{"sum", sum},
                                                                    {"prod", prod},
                                                                    {"max", max},
                                                                    {"min", min},
                                                                    {"argmax", argmax},
                                                                    {"argmin", argmin},
                                                                    {"any", any},
                                                                    {"all", all},
                                                                    {"mean", mean},
                                                                    {"median", median},
                                                                    {"norm", euclidean_norm},
                                                                    {"logsumexp", log_sum_exp}});

const auto& along_one =
    table<Tensor(const Tensor&, int)>({{"cumsum", cumsum},
                                       {"cumprod", cumprod},
                                       {"cummax", cummax},
                                       {"cummin", cummin},
                                       {"diff", differences},
                                       {"flip", flip},
                                       {"squeeze", squeeze},
                                       {"unsqueeze", [](const Tensor& x, int at) { return x.unsqueeze(at); }}});

const auto& with_count = table<Tensor(const Tensor&, int64_t)>(
    {{"diagonal", diagonal}, {"tril", lower_triangle}, {"triu", upper_triangle}, {"bincount", bincount}});

const auto& with_count_along =
    table<Tensor(const Tensor&, int64_t, int)>({{"roll", roll}, {"repeat", repeat}, {"tile", tile}});

using Axes = std::optional<std::vector<int>>;

Over over_axes(const Axes& axes, bool keep) {
  const Over chosen = axes ? over(*axes) : over_all();
  return keep ? chosen.kept() : chosen;
}

Tensor unary(std::string_view name, const Tensor& x) { return find(of_one, name)(x); }

Tensor binary(std::string_view name, const TensorOrNumber& a, const TensorOrNumber& b) {
  return find(of_operands, name)(operand(a), operand(b));
}

Tensor pairwise(std::string_view name, const Tensor& a, const Tensor& b) { return find(of_two, name)(a, b); }

Tensor reduce(std::string_view name, const Tensor& x, const Axes& axes, bool keep) {
  return find(reductions, name)(x, over_axes(axes, keep));
}

Tensor along(std::string_view name, const Tensor& x, int axis) { return find(along_one, name)(x, axis); }

Tensor counted(std::string_view name, const Tensor& x, int64_t count) { return find(with_count, name)(x, count); }

Tensor counted_along(std::string_view name, const Tensor& x, int64_t count, int axis) {
  return find(with_count_along, name)(x, count, axis);
}

Tensor spread(const Tensor& x, const Axes& axes, bool keep, double correction, bool root) {
  return (root ? standard_deviation : variance)(x, over_axes(axes, keep), correction);
}

Tensor quantiles_over(const Tensor& x, const std::vector<double>& fractions, const Axes& axes, bool keep) {
  return quantiles(x, fractions, over_axes(axes, keep));
}

Tensor choose(const Tensor& condition, const TensorOrNumber& a, const TensorOrNumber& b) {
  return where(condition, operand(a), operand(b));
}

Tensor held_between(const Tensor& x, const TensorOrNumber& low, const TensorOrNumber& high) {
  return clip(x, operand(low), operand(high));
}

}  // namespace

void bind_tensor_math(nb::module_& module) {
  module.def("unary", &unary, Computes());
  module.def("binary", &binary, Computes());
  module.def("pairwise", &pairwise, Computes());
  module.def("reduce", &reduce, "name"_a, "x"_a, "axes"_a, "keep"_a, Computes());
  module.def("along", &along, Computes());
  module.def("counted", &counted, Computes());
  module.def("counted_along", &counted_along, Computes());
  module.def("spread", &spread, "x"_a, "axes"_a, "keep"_a, "correction"_a, "root"_a, Computes());
  module.def("quantiles", &quantiles_over, "x"_a, "fractions"_a, "axes"_a, "keep"_a, Computes());
  module.def("where", &choose, Computes());
  module.def("clip", &held_between, Computes());
  module.def("is_close", &is_close, Computes());
  module.def("covariance", &covariance, Computes());
  module.def("einsum", &einsum, Computes());
}

}  // namespace treadle::python
