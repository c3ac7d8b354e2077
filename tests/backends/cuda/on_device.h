#pragma once

#include <gtest/gtest.h>

#include "treadle/backends/cuda/cuda_backend.h"

namespace treadle::testing {

/// Skips, with the reason, where there is no device.
class OnDevice : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const auto reason = cuda::why_unusable()) GTEST_SKIP() << *reason;
    device = cuda::make_backend({.threads = 2});
  }

  std::shared_ptr<Backend> device;
};

}  // namespace treadle::testing
