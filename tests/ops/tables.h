// For checks that go through the rows of every table.
#pragma once

#include "ops/harness.h"

namespace treadle::testing {

std::vector<const Row*> all_rows();

/// What is wrong, or nothing.
std::string compare(const Arrays& actual, const Arrays& expected, double tolerance);

/// Whether WebGPU is meant to run it.
bool suits_webgpu(const Row& row);

}  // namespace treadle::testing
