// How solvers check their arguments and say how they ended.
#pragma once

#include <string_view>

#include "treadle/optim/checks.h"
#include "treadle/sci/solution.h"

namespace treadle::sci {

struct Ending {
  bool converged = false;
  std::string reason;
};

Ending out_of_iterations(int64_t iterations);

/// Records the ending, and throws where the solver had to converge and did not.
void conclude(std::string_view solver, Ending ending, bool must_converge, Outcome& outcome);

void require_finite(std::string_view solver, std::string_view name, std::span<const double> values);
void require_size(std::string_view solver, std::string_view name, size_t size, size_t expected);
using optim::require_not_negative;

}  // namespace treadle::sci
