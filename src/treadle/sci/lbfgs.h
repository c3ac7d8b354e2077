#pragma once

#include "treadle/sci/solution.h"

namespace treadle::sci {

/// The defaults are SciPy's.
struct LbfgsOptions {
  std::vector<double> lower;  // empty, or a bound for each variable, which may be infinite
  std::vector<double> upper;
  int memory = 10;                   // pairs of a step and its change of gradient
  double gradient_tolerance = 1e-5;  // on the largest entry of the projected gradient
  double value_tolerance = 2.22e-9;  // on a step's decrease over max(|value|, 1)
  int64_t max_iterations = 15000;
  bool must_converge = true;
};

/// A local minimum by L-BFGS-B (Byrd, Lu, Nocedal and Zhu). The objective is only called within the bounds, and a start
/// outside them moves to the nearest point inside.
Solution lbfgs(const Objective& objective, std::vector<double> start, const LbfgsOptions& options = {});

}  // namespace treadle::sci
