#include <gtest/gtest.h>

#include <cmath>

#include "support/errors.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/backends/cpu/stages.h"
#include "treadle/core/program.h"
#include "treadle/devices/devices.h"
#include "treadle/ops/elementwise/activation.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/embedding.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/linalg/linear.h"
#include "treadle/ops/reduce/norm.h"

namespace treadle {
namespace {

using Tensors = std::vector<Tensor>;

class CpuTest : public ::testing::Test {
 protected:
  Tensor wave(const Shape& shape) {
    std::vector<float> values(element_count(shape));
    for (float& value : values) value = std::sin(phase += 1.7f);
    return Tensor::from(values, shape, *backend);
  }

  Tensor matrix(int64_t rows, int64_t width) {
    return backend->load_weight(wave({rows, width}), {.use = WeightUse::matrix, .quantize = DType::q8_0});
  }

  /// The ops of the fused program, whose outputs must equal the eager ones bit for bit.
  std::string fused_ops(const std::function<Tensors()>& body) {
    Program program = Program::capture(*backend, body);
    program.run();
    const Tensors eager = body();
    for (size_t i = 0; i < eager.size(); ++i) EXPECT_EQ(program.outputs()[i].read<float>(), eager[i].read<float>());
    std::string ops;
    for (const Step& step : program.steps()) ops += (ops.empty() ? "" : " ") + std::string(step.node.op->name);
    return ops;
  }

  std::shared_ptr<Backend> backend = cpu::make_backend({.threads = 2});
  float phase = 0;
  Tensor x = wave({5, 64});
  Tensor gain = wave({64});
  Tensor gate = matrix(96, 64);
  Tensor up = matrix(96, 64);
  Tensor down = matrix(64, 96);
};

TEST_F(CpuTest, AGatedBlockFusesIntoTwoProjections) {
  const auto block = [&] {
    const Tensor h = rms_norm(x, gain, 1e-5f);
    const Tensor gated = linear(h, gate);
    return Tensors{x + linear(activate(gated, Activation::silu, linear(h, up)), down, gain)};
  };
  EXPECT_EQ(fused_ops(block), "projection projection");
}

TEST_F(CpuTest, FusionKeepsAValueThatIsNeededElsewhere) {
  const auto keeps_norm = [&] {
    const Tensor h = rms_norm(x, gain, 1e-5f);
    return Tensors{linear(h, gate), linear(h, up), h};
  };
  EXPECT_EQ(fused_ops(keeps_norm), "norm projection");
  const auto uses_twice = [&] {
    const Tensor y = linear(x, gate);
    return Tensors{activate(y, Activation::gelu) + y};
  };
  EXPECT_EQ(fused_ops(uses_twice), "linear activation add");
}

TEST_F(CpuTest, FusionLeavesWhatAProjectionCannotExpress) {
  const auto swapped = [&] {
    const Tensor first = linear(x, up);
    return Tensors{activate(linear(x, gate), Activation::silu, first)};
  };
  EXPECT_EQ(fused_ops(swapped), "projection activation");
  const Tensor row = wave({96});
  EXPECT_EQ(fused_ops([&] { return Tensors{linear(x, gate) + row}; }), "linear add");
}

TEST_F(CpuTest, WhatFeedsOnlyATakeRunsForTheTakenRows) {
  for (const std::vector<int32_t>& wanted : {std::vector{4, 1, 4, 0}, {3}, {}}) {
    const Tensor rows = Tensor::from(wanted, {std::ssize(wanted)}, *backend);
    const auto block = [&] {
      const Tensor h = rms_norm(x, gain, 1e-5f);
      const Tensor gated = linear(h, gate);
      const Tensor y = x + linear(activate(gated, Activation::silu, linear(h, up)), down);
      return Tensors{take(y + rms_norm(y, gain, 1e-5f), rows)};
    };
    EXPECT_EQ(fused_ops(block), "take projection projection norm add");
  }
}

TEST_F(CpuTest, ATakeStaysBehindWhatIsNeededWhole) {
  const Tensor rows = Tensor::from(std::vector{4, 1}, {2}, *backend);
  const auto keeps_first = [&] {
    const Tensor y = linear(x, gate);
    return Tensors{take(linear(y, down), rows), y};
  };
  EXPECT_EQ(fused_ops(keeps_first), "linear take linear");
  const auto is_also_a_weight = [&] {
    const Tensor y = x + x;
    return Tensors{take(linear(y, y), rows)};
  };
  EXPECT_EQ(fused_ops(is_also_a_weight), "add take linear");
  EXPECT_EQ(fused_ops([&] { return Tensors{take(x + gain, rows)}; }), "add take");
  EXPECT_EQ(fused_ops([&] { return Tensors{take(linear(x, gate).reshape({10, 48}), rows)}; }), "linear take");
  const Tensor all = Tensor::from(std::vector{4, 3, 2, 1, 0}, {5}, *backend);
  EXPECT_EQ(fused_ops([&] { return Tensors{take(linear(x, gate), all)}; }), "linear take");
}

TEST_F(CpuTest, ASliceOfColumnsGivesATokenTheSameBitsAloneAndInABatch) {
  const Tensor weight = wave({40, 64});
  const Tensor wide = wave({3, 128});
  const auto first_row = [&](int64_t tokens) {
    const Tensor part = wide.slice(0, 0, tokens).slice(1, 64, 128);
    const Tensors results{rms_norm(part, gain, 1e-5f), activate(part, Activation::silu), linear(part, weight)};
    std::vector<std::vector<float>> rows;
    for (const Tensor& result : results) rows.push_back(result.slice(0, 0, 1).read<float>());
    return rows;
  };
  EXPECT_EQ(first_row(1), first_row(3));
}

TEST_F(CpuTest, OnlyStepsThatConflictAreKeptApart) {
  const Program program = Program::capture(*backend, [&] {
    const Tensor sum = x + x;
    const Tensor product = x * x;
    return Tensors{sum - product};
  });
  const std::vector<cpu::Stage> stages = cpu::plan_stages(program.steps(), true);
  ASSERT_EQ(stages.size(), 2U);
  EXPECT_EQ(stages[0].phases.size(), 2U);
  EXPECT_EQ(cpu::plan_stages(program.steps(), false).size(), 3U);
}

TEST_F(CpuTest, AKernelsErrorEndsTheRunAndTheNextOneWorks) {
  std::vector<int32_t> rows(2000, 1);
  rows[1500] = 96;
  const Tensor ids = Tensor::from(rows, {2000}, *backend);
  Program program = Program::capture(*backend, [&] { return Tensors{embedding(gate, ids) * 2.0}; });
  EXPECT_ERROR(program.run(), "id 96", "96 rows");
  ids.write(std::vector<int32_t>(2000, 1));
  program.run();
  const std::vector<float> values = program.outputs()[0].read<float>();
  EXPECT_NE(values[0], 0);
  EXPECT_EQ(values[size_t{1500} * 64], values[0]);
}

TEST_F(CpuTest, ARepackedWeightCannotBeReadAsAPlainOne) {
  EXPECT_ERROR(gate.slice(0, 0, 32), "private");
  EXPECT_ERROR(backend->load_weight(wave({4, 48}), {.use = WeightUse::matrix, .quantize = DType::q4_0}),
               "multiple of 32");
}

TEST(Devices, ANamedDeviceOrInstructionSetIsNeverReplaced) {
  EXPECT_ERROR(open_device({.device = "tpu"}), "\"tpu\" is no device");
  EXPECT_ERROR(cpu::make_backend({.instruction_set = "sse9"}), "\"sse9\" is no instruction set", "portable");
#if defined(__x86_64__)
  EXPECT_ERROR(cpu::make_backend({.instruction_set = "neon"}), "lacks neon");
#endif
  EXPECT_EQ(cpu::make_backend({.threads = 3, .instruction_set = "portable"})->description(), "cpu portable, 3 threads");
  EXPECT_FALSE(open_device().reason.empty());
}

}  // namespace
}  // namespace treadle
