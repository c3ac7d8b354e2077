#include "treadle/sci/differentiate.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/core/autograd.h"
#include "treadle/core/backend.h"
#include "treadle/ops/shape/copy.h"

namespace treadle::sci {
namespace {

Tensor upload(std::span<const double> x, Backend& backend) {
  return Tensor::from(std::vector(x.begin(), x.end()), {std::ssize(x)}, backend);
}

Tensor evaluate(const TensorMap& function, const Tensor& x) {
  const Tensor result = function(x);
  if (!result.defined() || result.dtype() != DType::f64) {
    fail(ErrorKind::invalid_argument, "differentiate: the function returns {}, but the solvers need f64.",
         to_string(result));
  }
  return contiguous(result);
}

}  // namespace

Objective differentiate(TensorMap function, Backend& backend) {
  return [function = std::move(function), device = backend.shared_from_this()](std::span<const double> point,
                                                                               std::span<double> gradient) {
    const Tensor x = make_parameter(upload(point, *device));
    const Tensor value = evaluate(function, x);
    if (value.count() != 1) {
      fail(ErrorKind::invalid_argument, "differentiate: the function returns {}, but an objective is one value.",
           to_string(value));
    }
    std::ranges::copy(gradients(value, {x})[0].read<double>(), gradient.begin());
    return value.read<double>()[0];
  };
}

Residuals differentiate_residuals(const TensorMap& function, Backend& backend) {
  const std::shared_ptr<Backend> device = backend.shared_from_this();
  const auto values = [function, device](std::span<const double> point) {
    return evaluate(function, upload(point, *device)).read<double>();
  };
  const auto jacobian = [function, device](std::span<const double> point) {
    const Tensor x = make_parameter(upload(point, *device));
    const Tensor residuals = evaluate(function, x);
    std::vector<double> rows;
    for (int64_t i = 0; i < residuals.count(); ++i) {
      std::vector<double> chosen(residuals.count());
      chosen[i] = 1;
      const BackwardOptions options{.output_gradients = {Tensor::from(chosen, residuals.shape(), *device)},
                                    .keep_tape = true};
      const std::vector<double> row = gradients(residuals, {x}, options)[0].read<double>();
      rows.insert(rows.end(), row.begin(), row.end());
    }
    return rows;
  };
  return {values, jacobian};
}

}  // namespace treadle::sci
