// Checks the gradients of a table's rows against differences of their float64 references.
#pragma once

#include "ops/harness.h"

namespace treadle::testing {

/// The inputs whose gradient is checked: none where the row states a reason.
std::vector<size_t> varied_inputs(const Row& row);

struct GradientVerdict {
  std::string fault;  // empty if the row passes
  bool has_float_output = false;
  bool telling = false;  // whether a wrong gradient could have shown
};

/// Runs eagerly on each backend. On the last it also asks for each input's gradient alone, and replays the whole
/// pass, captured, on `twin`, which must agree bit for bit.
GradientVerdict check_gradient(const Row& row, const std::vector<Backend*>& backends, Backend& twin);

}  // namespace treadle::testing
