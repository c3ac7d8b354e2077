// A Hessian as Fᵀ D F, with D diagonal and F lower triangular with ones on its diagonal. The loss of errors e is then
// the sum over j of D[j] * (e[j] + Σ F[j][i] * e[i])², for i < j.
#pragma once

#include <functional>
#include <vector>

#include "treadle/base/thread_pool.h"
#include "treadle/quant/tile_product.h"

namespace treadle::quant {

struct HessianFactors {
  std::vector<float> diagonal;
  /// F, by bands of `tile_size` rows: F[j][i] is bands[j / tile_size][i][j % tile_size], for i < j.
  std::vector<std::vector<Strip>> bands;
};

/// `entry(j, i)` is asked once for each i ≤ j below `size`, from any thread. The result does not depend on the threads.
/// It is an error if the matrix is not positive definite.
HessianFactors factor_hessian(const std::function<float(int64_t, int64_t)>& entry, int64_t size, ThreadPool& threads);

}  // namespace treadle::quant
