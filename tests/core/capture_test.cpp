// Programs that span devices or share an arena, and captures that are misused.
#include <gtest/gtest.h>

#include <algorithm>

#include "support/errors.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/core/program.h"
#include "treadle/core/transfer.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/linalg/linear.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

using Floats = std::vector<float>;
using Tensors = std::vector<Tensor>;

class Capture : public ::testing::Test {
 protected:
  std::shared_ptr<Backend> home = cpu::make_backend({.threads = 1});
  std::shared_ptr<Backend> away = cpu::make_backend({.threads = 2});
  Tensor x = Tensor::from(Floats{1, 2}, {1, 2}, *home);
};

TEST_F(Capture, EachSegmentIsFusedAndPlannedOnItsOwnDevice) {
  const Tensor swap = Tensor::from(Floats{0, 1, 1, 0}, {2, 2}, *home);
  const Tensor far_swap = swap.to(*away);
  Program program = Program::capture(*home, [&] {
    const Tensor swapped = linear(x, swap);  // needed after its segment, so not fused with the add
    const Tensor sum = swapped + x;
    const Tensor first = transfer(swapped, *away);
    const Tensor second = transfer(sum, *away);
    const Tensor back = transfer(linear(first, far_swap) + second, *home);
    return Tensors{transfer(back, *away) * first, transfer(back, *home)};
  });
  std::string steps;
  for (const Step& step : program.steps()) steps += std::string(step.node.op->name) + " ";
  EXPECT_EQ(steps, "linear add transfer transfer projection transfer transfer multiply ");
  program.run();
  EXPECT_EQ(program.outputs()[0].read<float>(), (Floats{8, 5}));
  x.write(Floats{3, 0});
  const std::vector<double> milliseconds = program.run_timed();
  ASSERT_EQ(milliseconds.size(), 8U);
  EXPECT_EQ(milliseconds[2], milliseconds[3]) << "Transfers share their wait.";
  EXPECT_GE(std::ranges::min(milliseconds), 0);
  EXPECT_EQ(program.outputs()[0].read<float>(), (Floats{0, 9}));
  EXPECT_EQ(program.outputs()[1].read<float>(), (Floats{6, 3}));
}

TEST_F(Capture, AnotherDeviceIsReachedOnlyByATransfer) {
  const Tensor far = transfer(x, *away);
  EXPECT_EQ(&far.backend(), away.get());
  EXPECT_ERROR(Program::capture(*home, [&] { return Tensors{far + far}; }), "add: it runs on cpu",
               "2 threads, but the capture is for");
  EXPECT_ERROR(transfer(x.broadcast_to({2, 2}), *away), "transfer: f32 [2, 2] is strided or repacked.");
  EXPECT_ERROR(transfer(home->load_weight(x, {.use = WeightUse::matrix}), *away), "strided or repacked");
}

TEST_F(Capture, OneAtATimeAndNoValueOutlivesAFailedOne) {
  Tensor leaked;
  const auto nested = [&] {
    leaked = x + x;
    return Program::capture(*home, [] { return Tensors{}; }).outputs();
  };
  EXPECT_ERROR(Program::capture(*home, nested), "another capture is under way");
  EXPECT_ERROR(leaked + x, "add: f32 [1, 2] belongs to a capture that did not finish.");
}

TEST_F(Capture, ASharedArenaHasASixteenthToSpare) {
  Arena arena;
  const auto capture = [&](int64_t values) {
    const Tensor wide = Tensor::zeros({{values}}, *home);
    Program::capture(*home, [&] { return Tensors{copy(wide + wide)}; }, {.arena = &arena});
    return arena.buffer;
  };
  const auto first = capture(1024);
  EXPECT_EQ(first->size(), 4096U + 256);
  EXPECT_EQ(capture(1024 + 64), first);
  EXPECT_NE(capture(1024 + 65), first);
}

TEST(Registry, AnOpNeedsANameAndChecks) {
  EXPECT_ERROR(register_op({.name = "test_unchecked"}), "An op needs a name and `infer`.");
  EXPECT_ERROR(register_op({.infer = [](const Node&) { return std::vector<TensorSpec>(); }}), "needs a name");
}

}  // namespace
}  // namespace treadle
