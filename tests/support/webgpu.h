// Tests on WebGPU have "WebGpu" in their names. They run only where TREADLE_TEST_WEBGPU is set, as ctest's entries for
// them do, and there a missing adapter is a failure.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

#include "treadle/backends/webgpu/webgpu_backend.h"

#define NEEDS_WEBGPU()                                                                               \
  if (std::getenv("TREADLE_TEST_WEBGPU") == nullptr) GTEST_SKIP() << "TREADLE_TEST_WEBGPU is unset"; \
  ASSERT_EQ(::treadle::webgpu::why_unusable().value_or(""), "")

namespace treadle::testing {

/// One for all tests, so that each shader is compiled once. It is never closed: the driver may go first at the exit.
inline const std::shared_ptr<Backend>& shared_webgpu(bool baseline = false) {
  static auto* const backends = new std::shared_ptr<Backend>[2];
  std::shared_ptr<Backend>& backend = backends[baseline ? 1 : 0];
  if (!backend) backend = webgpu::make_backend({.threads = 1, .baseline = baseline});
  return backend;
}

}  // namespace treadle::testing
