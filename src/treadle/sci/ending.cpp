#include "treadle/sci/ending.h"

#include <cmath>
#include <utility>

#include "treadle/base/format.h"

namespace treadle::sci {

Ending out_of_iterations(int64_t iterations) {
  return {false, formatted("It reached its limit of {} iterations. Allow more, loosen the tolerance, or bring the "
                           "variables to one scale.",
                           with_commas(iterations))};
}

void conclude(std::string_view solver, Ending ending, bool must_converge, Outcome& outcome) {
  if (must_converge && !ending.converged) fail(ErrorKind::numeric, "{} did not converge. {}", solver, ending.reason);
  outcome.converged = ending.converged;
  outcome.reason = std::move(ending.reason);
}

void require_finite(std::string_view solver, std::string_view name, std::span<const double> values) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::isfinite(values[i])) continue;
    fail(ErrorKind::invalid_argument, "{}: entry {} of {} is {}, but must be finite.", solver, i, name, values[i]);
  }
}

void require_size(std::string_view solver, std::string_view name, size_t size, size_t expected) {
  if (size != expected) {
    fail(ErrorKind::invalid_argument, "{}: {} has {} values, but must have {}.", solver, name, size, expected);
  }
}

}  // namespace treadle::sci
