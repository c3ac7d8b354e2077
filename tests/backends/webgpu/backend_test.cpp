#include <algorithm>
#include <cmath>
#include <csignal>
#include <numeric>
#include <thread>

#include "support/errors.h"
#include "support/webgpu.h"
#include "treadle/base/error.h"
#include "treadle/base/trace.h"
#include "treadle/core/program.h"
#include "treadle/devices/devices.h"
#include "treadle/devices/matrix_bytes.h"
#include "treadle/ops/attention/paged_attention.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/inference/sample.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle::testing {
namespace {

using Integers = std::vector<int32_t>;

constexpr size_t mebibyte = 1 << 20;

class WebGpuBackend : public ::testing::Test {
 protected:
  void SetUp() override { NEEDS_WEBGPU(); }

  static Backend& device() { return *shared_webgpu(); }
};

TEST_F(WebGpuBackend, IsOpenedByNameAndByAutoOnlyOnHardware) {
  EXPECT_TRUE(open_device({.device = "webgpu", .threads = 1}).backend->description().starts_with("webgpu:0 "));
  EXPECT_ERROR(open_device({.device = "webgpu:99"}), "webgpu:99", "Vulkan adapter");
  const bool is_software = device().description().find("llvmpipe") != std::string::npos;
  EXPECT_EQ(webgpu::why_unusable({.allows_software = false}).has_value(), is_software);
  EXPECT_TRUE(!is_software || open_device({.threads = 1}).backend->name() != "webgpu");
}

TEST_F(WebGpuBackend, NamesADtypeThatItLacks) {
  EXPECT_ERROR(sqrt(Tensor::from<double>({4}, {1}, device())), "sqrt", "webgpu", "f64");
  EXPECT_ERROR(cast(Tensor::zeros({{32}}, device()), DType::q5_0), "copy", "webgpu");
  EXPECT_ERROR(cast(Tensor::zeros({{256}, DType::iq2_s}, device()), DType::f32), "webgpu", "iq2_s");
  EXPECT_ERROR(device().allocate_cache({{1, 1, page_tokens, 64}, DType::fp8}, Layout::keys), "no fp8 cache");
  EXPECT_ERROR(cast(Tensor::zeros({{64}, DType::nf4}, device()), DType::f32), "webgpu", "nf4");
}

TEST_F(WebGpuBackend, TakesTheMemoryThatIsPlannedForAMatrix) {
  const auto own = webgpu::make_backend({.threads = 1});
  const Shape shape = {8, 1024};
  for (const DType dtype : {DType::f16, DType::q4_k, DType::q2_k, DType::iq1_s, DType::tq1_0, DType::int4}) {
    const uint64_t before = own->free_memory();
    const Tensor weight = own->load_weight(Tensor::on_host({shape, dtype}), {WeightUse::matrix});
    EXPECT_EQ(before - own->free_memory(), matrix_bytes(*own, dtype, shape)) << name(dtype);
  }
}

TEST_F(WebGpuBackend, WritesAndReadsBytesAtAnyOffset) {
  const Tensor bytes = Tensor::zeros({{11}, DType::u8}, device());
  bytes.slice(0, 3, 10).write<uint8_t>({1, 2, 3, 4, 5, 6, 7});
  bytes.slice(0, 5, 6).write<uint8_t>({9});
  EXPECT_EQ(bytes.slice(0, 2, 11).read<uint8_t>(), (std::vector<uint8_t>{0, 1, 2, 9, 4, 5, 6, 7, 0}));
  EXPECT_TRUE(bytes.slice(0, 5, 5).read<uint8_t>().empty());
}

// More workgroups than one dimension of a dispatch may have, and more bytes than one upload stages.
TEST_F(WebGpuBackend, ComputesOnNineMillionValues) {
  Integers expected(9'000'001);
  std::iota(expected.begin(), expected.end(), 5);
  EXPECT_TRUE((arange(std::ssize(expected), device()) + 5).read<int32_t>() == expected);
}

TEST_F(WebGpuBackend, QueuesStepsWithoutMixingTheirInputsOrResults) {
  const Tensor x = Tensor::zeros({{1}, DType::u8}, device());
  Program program = Program::capture(device(), [&] { return std::vector{x + x}; });
  std::vector<std::unique_ptr<Readback>> queued;
  for (uint8_t step = 0; step < 9; ++step) {
    x.write(std::vector{step});
    program.run();
    queued.push_back(program.outputs()[0].read_later());
  }
  for (int step = 8; step >= 0; --step) EXPECT_EQ(std::to_integer<int>(queued[step]->wait()[0]), 2 * step);
}

TEST_F(WebGpuBackend, TimesEachStepWithOrWithoutTheDevicesClock) {
  for (const bool baseline : {false, true}) {
    Backend& backend = *shared_webgpu(baseline);
    const Tensor x = arange(100'000, backend);
    Program program = Program::capture(backend, [&] { return std::vector{max(x * 3)}; });
    const double start_ms = now_ms();
    const std::vector<double> milliseconds = program.run_timed();
    ASSERT_EQ(milliseconds.size(), 2U);
    EXPECT_LE(milliseconds[0] + milliseconds[1], now_ms() - start_ms);
    EXPECT_GT(std::ranges::min(milliseconds), 0);
    EXPECT_EQ(program.outputs()[0].read<int32_t>(), Integers{299'997});
  }
}

TEST_F(WebGpuBackend, TakesTheSineOfAnyAngle) {
  const std::vector<float> angles = {1e-30F, -0.7F, 0.79F, 355, -1e6F, 4.2e9F, 3e38F};
  const std::vector<float> sines = sin(Tensor::from(angles, {std::ssize(angles)}, device())).read<float>();
  for (size_t i = 0; i < angles.size(); ++i) EXPECT_NEAR(sines[i], std::sin(double{angles[i]}), 2e-7) << angles[i];
}

// With the widest workgroup. Of the 100 likeliest tokens, which tie, top-p keeps the first 30.
TEST_F(WebGpuBackend, SamplesFromALargeVocabulary) {
  std::vector<float> logits(50'000, -1);
  for (int i = 0; i < 100; ++i) logits[499 * i + 7] = 2;
  const auto one = [](auto value) { return Tensor::from(std::vector{value}, {1}, device()); };
  const Tensor token =
      sample(Tensor::from(logits, {1, 50'000}, device()), {one(1.0F), one(100), one(0.295F), one(0.0F), one(0.51F)});
  EXPECT_EQ(token.read<int32_t>(), Integers{499 * 15 + 7});
}

TEST_F(WebGpuBackend, ThrowsAShadersComplaintOnceAndWritesNothing) {
  const Tensor table = arange(4, device());
  const Tensor indices = Tensor::from<int32_t>({2, -1}, {2}, device());
  EXPECT_ERROR(take(table, indices).read<int32_t>(), "take", "index -1", "size 4");
  put(table, indices, indices);
  EXPECT_ERROR(device().synchronize(), "put", "index -1");
  put_along(table, indices, indices);
  EXPECT_ERROR(device().synchronize(), "put_along", "index -1");
  EXPECT_ERROR(remainder(9, table).read<int32_t>(), "9 is divided by zero");
  EXPECT_ERROR(cast(indices, DType::u8).read<uint8_t>(), "index 1 does not fit in u8");
  EXPECT_EQ(table.read<int32_t>(), (Integers{0, 1, 2, 3}));
}

TEST_F(WebGpuBackend, FinishesALongLoopOrSaysThatItDidNot) {
  const auto length_of = [](int64_t count) {
    const Tensor ones = full({{count}}, 1, device());
    return matmul(ones, ones).read<float>()[0];
  };
  EXPECT_EQ(length_of(60'000), 60'000);
  try {
    EXPECT_EQ(length_of(70'000), 70'000);
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("software adapter"), std::string::npos) << error.what();
  }
}

TEST_F(WebGpuBackend, NamesWhatLiesOutsideACache) {
  const auto list = [](const Integers& values) { return Tensor::from(values, {std::ssize(values)}, device()); };
  const TensorSpec pool = {{2, 1, page_tokens, 8}};
  const KvPages cache = {device().allocate_cache(pool, Layout::keys), device().allocate_cache(pool, Layout::values)};
  const Tensor x = Tensor::zeros({{1, 1, 8}}, device());
  const auto attend = [&](int32_t position, int32_t end, int32_t page) {
    return paged_attention(x, cache, {list({position}), list({0, end}), list({page}).unsqueeze(0)}, {}).read<float>();
  };
  EXPECT_ERROR(attend(32, 1, 0), "position 32");
  EXPECT_ERROR(attend(0, 2, 0), "starts", "one is 2");
  EXPECT_ERROR(attend(0, 1, 2), "page 2");
  write_cache(x, x, list({64}), cache);
  EXPECT_ERROR(device().synchronize(), "slot 64");
  EXPECT_EQ(attend(31, 1, 1), std::vector<float>(8));
}

TEST_F(WebGpuBackend, NamesExhaustedMemoryAndGoesOn) {
  const auto small = webgpu::make_backend({.threads = 1, .memory_limit = 8 * mebibyte, .binding_limit = mebibyte});
  auto held = small->allocate(5 * mebibyte);
  EXPECT_ERROR(small->allocate(4 * mebibyte), "out of memory", "4.0 MiB more", "5.0 MiB in use of 8.0 MiB");
  held.reset();
  const Tensor x = Tensor::zeros({{mebibyte}}, *small);
  EXPECT_EQ(small->free_memory(), 4 * mebibyte);
  EXPECT_EQ(small->peak_memory(), 5 * mebibyte);
  EXPECT_ERROR(sum(x), "4.0 MiB", "binds at most 1.0 MiB");
  EXPECT_ERROR(device().allocate(size_t{1} << 45), "out of memory");
}

TEST_F(WebGpuBackend, NamesALostDevice) {
  const auto doomed = webgpu::make_backend({.threads = 1});
  const Tensor x = arange(3, *doomed);
  Program program = Program::capture(*doomed, [&] { return std::vector{x + x}; });
  program.run();
  const std::unique_ptr<Readback> pending = program.outputs()[0].read_later();
  webgpu::lose_device(*doomed);
  EXPECT_ERROR(program.run(), "the device is lost");
  EXPECT_ERROR(pending->wait(), "the device is lost");
  EXPECT_ERROR(x.write(Integers(3)), "the device is lost");
  EXPECT_ERROR(doomed->allocate(4), "the device is lost");
}

// The library counts the thread on which it gave up as failing for good, so this takes one of its own.
TEST_F(WebGpuBackend, NamesADeviceThatIsLostWithinASubmission) {
  if (std::getenv("TREADLE_SANITIZED") != nullptr) GTEST_SKIP() << "it aborts on purpose, and abandons a device";
  std::jthread([] {
    const auto doomed = webgpu::make_backend({.threads = 1});
    const Tensor x = arange(3, *doomed);
    webgpu::lose_device(*doomed, true);
    EXPECT_ERROR(x + x, "wgpu aborted during a submission", "the device is lost");
    EXPECT_ERROR(x.read<int32_t>(), "the device is lost");
  }).join();
  EXPECT_EQ(arange(2, device()).read<int32_t>(), (Integers{0, 1}));
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((arange(2, device()).read<int32_t>(), std::abort()), ::testing::KilledBySignal(SIGABRT), "");
}

}  // namespace
}  // namespace treadle::testing
