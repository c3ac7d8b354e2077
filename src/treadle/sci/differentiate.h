// Objectives written in ops, whose derivatives come from the tape.
#pragma once

#include "treadle/core/tensor.h"
#include "treadle/sci/levenberg_marquardt.h"

namespace treadle::sci {

/// From x, as f64 [variables], to an f64 result.
using TensorMap = std::function<Tensor(const Tensor& x)>;

/// `function` returns one value.
Objective differentiate(TensorMap function, Backend& backend);

/// `function` returns the residuals, in any shape. A Jacobian takes a backward pass for each of them, so for many
/// residuals of few variables, differences are quicker.
Residuals differentiate_residuals(const TensorMap& function, Backend& backend);

}  // namespace treadle::sci
