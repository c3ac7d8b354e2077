#include <algorithm>
#include <cstring>
#include <numeric>

#include "backends/cuda/on_device.h"
#include "support/errors.h"
#include "treadle/core/program.h"
#include "treadle/devices/devices.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/shape/copy.h"

namespace treadle::testing {
namespace {

using CudaBackend = OnDevice;
using Integers = std::vector<int32_t>;

constexpr int64_t mebibyte = 1 << 20;

Integers counting(int64_t count, int32_t first = 0) {
  Integers values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Integers values_of(Readback& readback) {
  const std::span<const std::byte> bytes = readback.wait();
  Integers values(bytes.size() / sizeof(int32_t));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

TEST(Devices, NeverTakeAnotherThanTheOneNamed) {
  EXPECT_ERROR(open_device({.device = "cuda:99"}), "cuda", "--device cpu");
  for (const char* name : {"cuda:", "cuda:-1", "cuda:0x", "gpu"}) EXPECT_ERROR(open_device({.device = name}), name);
  const DeviceChoice choice = open_device({.threads = 1});
  EXPECT_EQ(choice.backend->name() == "cuda", !cuda::why_unusable());
  EXPECT_NE(choice.reason, "");
}

TEST_F(CudaBackend, RefusesTheDtypesOfNumerics) {
  const Tensor x = Tensor::from(std::vector<double>{1, 2}, {2}, *device);
  EXPECT_ERROR(x + x, "the cuda backend has no kernel for f64 [2]");
}

TEST_F(CudaBackend, SaysWhichInstructionsItUses) {
  EXPECT_TRUE(device->description().starts_with("cuda:0 "));
  EXPECT_ERROR(cuda::make_backend({.instruction_set = "sm75"}), "sm75", "sm80");
}

TEST_F(CudaBackend, MovesDataOfEverySizeBothWays) {
  for (const int64_t count : {int64_t{0}, int64_t{1}, int64_t{8191}, int64_t{8193}, 11 * mebibyte + 3}) {
    const Integers values = counting(count);
    const Tensor x = Tensor::from(values, {count}, *device);
    EXPECT_TRUE(x.read<int32_t>() == values) << count;
    EXPECT_TRUE(values_of(*x.read_later()) == values) << count;
  }
  const Tensor bytes = Tensor::zeros({{5}, DType::u8}, *device);
  bytes.slice(0, 1, 4).write<uint8_t>({7, 8, 9});
  EXPECT_EQ(bytes.read<uint8_t>(), (std::vector<uint8_t>{0, 7, 8, 9, 0}));
}

TEST_F(CudaBackend, AppliesOverlappingUploadsInOrder) {
  const Tensor x = Tensor::zeros({{100}, DType::i32}, *device);
  for (int32_t first = 0; first < 100; ++first) x.slice(0, first, 100).write(Integers(100 - first, first));
  EXPECT_EQ(x.read<int32_t>(), counting(100));
  for (int32_t at = 0; at < 100; ++at) x.slice(0, at, at + 1).write(Integers{at + 5});
  EXPECT_EQ(x.read<int32_t>(), counting(100, 5));
}

TEST_F(CudaBackend, KeepsEachQueuedStepsInputAndResultApart) {
  constexpr int64_t count = 2000;
  const Tensor x = Tensor::zeros({{count}, DType::i32}, *device);
  Program program = Program::capture(*device, [&] { return std::vector{x + 1 + 2}; });
  std::vector<std::unique_ptr<Readback>> results;
  for (int32_t step = 0; step < 20; ++step) {
    x.write(counting(count, step));
    program.run();
    results.push_back(program.outputs()[0].read_later());
  }
  for (int32_t step = 19; step >= 0; --step)
    EXPECT_TRUE(values_of(*results[step]) == counting(count, step + 3)) << step;

  x.write(counting(count, 50));
  const std::vector<double> durations = program.run_timed();
  EXPECT_EQ(durations.size(), 2U);
  EXPECT_TRUE(std::ranges::all_of(durations, [](double ms) { return ms > 0; }));
  EXPECT_TRUE(program.outputs()[0].read<int32_t>() == counting(count, 53));
}

TEST_F(CudaBackend, ZeroesMemoryThatItHandsOutAgain) {
  Tensor::from(counting(1000), {1000}, *device);
  const uint64_t peak = device->peak_memory();
  EXPECT_EQ(Tensor::zeros({{1000}, DType::i32}, *device).read<int32_t>(), Integers(1000));
  EXPECT_EQ(device->peak_memory(), peak);
}

TEST_F(CudaBackend, StaysWithinItsMemoryLimit) {
  const auto small = cuda::make_backend({.threads = 1, .memory_limit = 16 * mebibyte});
  EXPECT_EQ(small->free_memory(), 16 * mebibyte);
  auto first = small->allocate(10 * mebibyte);
  EXPECT_EQ(small->free_memory(), 6 * mebibyte);
  EXPECT_ERROR(small->allocate(12 * mebibyte), "out of memory", "12.0 MiB", "10.0 MiB in use", "--gpu-memory");
  first.reset();
  EXPECT_EQ(small->allocate(12 * mebibyte)->size(), 12 * mebibyte);
  EXPECT_EQ(small->peak_memory(), 12 * mebibyte);
  EXPECT_ERROR(device->allocate(size_t{1} << 45), "out of memory");
  EXPECT_EQ(Tensor::from<int32_t>({4}, {1}, *device).read<int32_t>(), Integers{4});
}

TEST_F(CudaBackend, GivesACacheMemoryAsItIsUsed) {
  const Tensor pool = device->allocate_cache({{1024, 8, 32, 256}, DType::f32}, Layout::keys);  // four pages to a MiB
  const auto page = [&](int64_t index) { return pool.slice(0, index, index + 1); };
  const std::vector<float> ones(page(0).count(), 1);
  EXPECT_EQ(device->peak_memory(), 0U);
  pool.storage()->buffer->commit(2 * mebibyte);
  page(7).write(ones);
  pool.storage()->buffer->commit(6 * mebibyte);
  pool.storage()->buffer->commit(mebibyte);
  EXPECT_EQ(device->peak_memory(), 6 * mebibyte);
  EXPECT_TRUE(copy(page(7)).read<float>() == ones);
  EXPECT_TRUE(page(23).read<float>() == std::vector<float>(ones.size()));
  EXPECT_LT(device->peak_memory(), 7 * mebibyte);

  const Tensor unmanaged = device->allocate_cache({{32, 8, 32, 256}, DType::f32}, Layout::keys);
  EXPECT_TRUE(copy(unmanaged.slice(0, 31, 32)).read<float>() == std::vector<float>(ones.size()));
}

TEST_F(CudaBackend, ThrowsAKernelsComplaintAtTheNextWaitAndGoesOn) {
  const Tensor x = Tensor::from(counting(6), {3, 2}, *device);
  const Tensor bad = Tensor::from<int32_t>({1, 3}, {2}, *device);
  EXPECT_ERROR(take(x, bad).read<int32_t>(), "take", "index 3", "size 3");
  EXPECT_ERROR(take_along(x.reshape({6}).slice(0, 0, 2), bad).read_later()->wait(), "take_along", "index 3");
  put(x, bad, Tensor::zeros({{2, 2}, DType::i32}, *device));
  EXPECT_ERROR(device->synchronize(), "put", "index 3");
  put_along(x.reshape({6}).slice(0, 0, 2), bad, bad);
  EXPECT_ERROR(device->synchronize(), "put_along", "index 3");
  EXPECT_ERROR(floor_divide(7, x).read<int32_t>(), "7 is divided by zero");
  EXPECT_ERROR(cast(x * 100, DType::u8).read<uint8_t>(), "does not fit in u8");
  EXPECT_EQ(x.read<int32_t>(), counting(6));
}

}  // namespace
}  // namespace treadle::testing
