#include "treadle/devices/devices.h"

#include <gtest/gtest.h>

#include "support/errors.h"
#include "treadle/devices/matrix_bytes.h"

namespace treadle {
namespace {

TEST(Devices, AnIndexIsAWholeNumberThatIsNotNegative) {
  for (const std::string name :
       {"", "cuda:", "cuda:-1", "cuda:1x", "cuda0", "cpu:0", "webgpu:one", "cuda:99999999999"}) {
    EXPECT_ERROR(open_device({.device = name}),
                 "\"" + name + "\" is no device. Choose auto, cpu, cuda, cuda:N, webgpu");
  }
  EXPECT_ERROR(open_device({.device = "cuda:99"}), "cuda", "--device cpu");
  EXPECT_ERROR(open_device({.device = "webgpu:99"}), "webgpu", "--device cpu");
}

TEST(Devices, WebGpuIsNeverDeterministic) {
  for (const std::string name : {"webgpu", "webgpu:0"}) {
    EXPECT_ERROR(open_device({.device = name, .deterministic = true}), "--deterministic is not implemented on " + name);
  }
  const DeviceChoice choice = open_device({.threads = 1, .deterministic = true});
  EXPECT_TRUE(choice.backend->name() == "cuda" || choice.reason.ends_with(", and --deterministic rules out WebGPU"));
}

TEST(Devices, TheCpuIsOpenedAsAskedAndKeepsAMatrixAtItsSize) {
  const DeviceChoice choice = open_device({.device = "cpu", .threads = 3});
  EXPECT_TRUE(choice.backend->description().ends_with(", 3 threads"));
  EXPECT_EQ(choice.reason, "");
  EXPECT_EQ(matrix_bytes(*choice.backend, DType::q2_k, {3, 512}), 3 * 2 * 84);
}

}  // namespace
}  // namespace treadle
