// What every solver returns. One that does not converge throws an Error of kind `numeric`, unless its options say
// `must_converge = false`: then the caller gets the best point so far, and `converged` is false.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace treadle::sci {

struct Outcome {
  bool converged = false;
  std::string reason;  // why it stopped, as a sentence; without convergence, also what to try
  int64_t iterations = 0;
  int64_t evaluations = 0;  // of the caller's function
};

struct Solution : Outcome {
  std::vector<double> x;
  double value = 0;  // of what was minimized
};

/// Returns the value at x, and writes all of its gradient. sci/differentiate.h makes one from ops.
using Objective = std::function<double(std::span<const double> x, std::span<double> gradient)>;

}  // namespace treadle::sci
