// Sequential minimal optimization, choosing pairs by the second-order rule of Fan, Chen and Lin (2005).
#pragma once

#include <cstdint>
#include <vector>

#include "treadle/ml/svm/kernel.h"

namespace treadle {
class ThreadPool;
}

namespace treadle::ml {

/// A coefficient b of the dual problem: maximize Σ target b - ½ Σ Σ b b' K(point, point'), where Σ b = 0.
struct DualVariable {
  const double* point;
  double target;
  double bound;  // b lies between 0 and this, which may be negative
};

struct SmoSettings {
  KernelFunction kernel;
  double tolerance;
  int64_t max_steps;
  int64_t cache_bytes;
  bool shrinking;
  ThreadPool* pool;  // may be null
};

/// The machine is Σ coefficient K(point, x) + bias.
struct DualSolution {
  std::vector<double> coefficients;
  double bias = 0;
  bool converged = false;
  int64_t steps = 0;
};

/// Needs bounds of both signs.
DualSolution solve_dual(const std::vector<DualVariable>& variables, const SmoSettings& settings);

}  // namespace treadle::ml
