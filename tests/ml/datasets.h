#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "treadle/base/json.h"
#include "treadle/core/tensor.h"

namespace treadle::testing {

struct Dataset {
  Tensor x;  // f64 [rows, columns]
  Tensor y;  // f64 [rows]
};

/// "iris", "wine", "breast_cancer", "digits" or "diabetes"
const Dataset& dataset(const std::string& name);

/// The numbers in a value or in nested arrays, in order. Null is NaN.
std::vector<double> numbers(const Json& json);

/// Whether no value is further from the expected one than `tolerance` times the largest that is expected.
::testing::AssertionResult all_close(const std::vector<double>& actual, const std::vector<double>& expected,
                                     double tolerance);

}  // namespace treadle::testing
