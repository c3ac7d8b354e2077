// Eigenvalues of a [..., size, size]. Dtypes, batches and errors are as in solve.h.
#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

struct Eigenpairs {
  Tensor values;   // [..., size]
  Tensor vectors;  // [..., size, size]: a column of length 1 for each value
};

/// Real values, ascending, and orthogonal vectors. Only a's lower triangle counts.
/// Op "symmetric_eigen": inputs (a), attributes bool, whether to find vectors; outputs (values, vectors) or (values).
Eigenpairs symmetric_eigen(const Tensor& a);
Tensor symmetric_eigenvalues(const Tensor& a);

/// Complex values in no particular order, and complex vectors. The gradient is for a loss that does not depend on
/// the vectors' phases.
/// Op "eigen": as "symmetric_eigen", with a last dimension for the real and the imaginary part.
Eigenpairs eigen(const Tensor& a);
Tensor eigenvalues(const Tensor& a);

}  // namespace treadle
