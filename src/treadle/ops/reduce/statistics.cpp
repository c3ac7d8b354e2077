#include "treadle/ops/reduce/statistics.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/complex.h"
#include "treadle/ops/elementwise/math.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/index/sort.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/reduce/aggregate.h"
#include "treadle/ops/shape/arrange.h"
#include "treadle/ops/shape/diagonal.h"

namespace treadle {
namespace {

Tensor with_fractions(const Tensor& x) { return converted(x, computed_in(fractional(x.dtype()))); }

Tensor interpolated(const Tensor& sorted, int dimension, double fraction) {
  if (!(fraction >= 0 && fraction <= 1)) {
    fail(ErrorKind::invalid_argument, "quantile: the fraction is {} but must be from 0 to 1.", fraction);
  }
  const int64_t size = sorted.size(dimension);
  if (size == 0) fail(ErrorKind::invalid_argument, "quantile: x has no values along the dimensions to reduce.");
  const auto at = [&](int64_t index) { return sorted.slice(dimension, index, index + 1); };
  const double place = fraction * static_cast<double>(size - 1);
  const auto below = static_cast<int64_t>(place);
  const double weight = place - static_cast<double>(below);
  Tensor value = at(below);
  if (weight > 0) {
    // From the nearer end, which keeps equal neighbours exact. The other form serves where they are infinite.
    const Tensor above = at(below + 1);
    const Tensor gap = above - value;
    const Tensor near = weight < 0.5 ? value + gap * weight : above - gap * (1 - weight);
    value = where(is_finite(gap), near, value * (1 - weight) + above * weight);
  }
  return where(is_nan(at(size - 1)), at(size - 1), value);
}

Tensor wide_covariance(std::string_view name, const Tensor& x, double correction) {
  Argument(name, "x", x).is_defined().has_rank_at_least(2);
  const Tensor values = with_fractions(x);
  const Tensor centered = values - mean(values, -2);
  return matmul(transposed(centered), conjugate(centered)) /
         std::max(static_cast<double>(x.size(-2)) - correction, 0.0);
}

}  // namespace

Tensor quantile(const Tensor& x, double fraction, const Over& over) {
  return squeeze(quantiles(x, {fraction}, over), 0);
}

Tensor quantiles(const Tensor& x, const std::vector<double>& fractions, const Over& over) {
  if (fractions.empty()) fail(ErrorKind::invalid_argument, "quantiles: there must be at least one fraction.");
  std::vector<Tensor> results;
  const Tensor first = reduce_over("quantile", with_fractions(x), over, [&](const Tensor& values, int dimension) {
    const Tensor sorted = sort(values, dimension);
    for (const double fraction : fractions) results.push_back(interpolated(sorted, dimension, fraction));
    return results[0];
  });
  for (Tensor& result : results) result = reshape(result, first.shape());
  return converted(stack(results), fractional(x.dtype()));
}

Tensor covariance(const Tensor& x, double correction) {
  return converted(wide_covariance("covariance", x, correction), fractional(x.dtype()));
}

Tensor correlation(const Tensor& x) {
  const Tensor products = wide_covariance("correlation", x, 1);
  const Tensor spread = sqrt(real(diagonal(products)));
  const Tensor scale = spread.unsqueeze(-1) * spread.unsqueeze(-2);
  const auto normalized = [&](const Tensor& part) { return clip(part / scale, -1, 1); };
  return converted(on_parts(products, normalized), fractional(x.dtype()));
}

}  // namespace treadle
