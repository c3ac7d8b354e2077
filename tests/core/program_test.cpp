#include "treadle/core/program.h"

#include <gtest/gtest.h>

#include <random>

#include "support/errors.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/backends/cpu/kernel.h"
#include "treadle/core/planner.h"
#include "treadle/ops/elementwise/binary.h"

namespace treadle {
namespace {

using Floats = std::vector<float>;
using Tensors = std::vector<Tensor>;

std::vector<TensorSpec> like_first(const Node& node) { return {{node.inputs[0].shape()}}; }

const Op& twice_op = register_op({.name = "test_twice", .infer = like_first, .expand = [](const Node& node) {
                                    return Tensors{node.inputs[0] + node.inputs[0]};
                                  }});
const Op& orphan_op = register_op({.name = "test_orphan", .infer = like_first});
const Op& outside_op = register_op({.name = "test_outside", .infer = like_first});

class ProgramTest : public ::testing::Test {
 protected:
  std::shared_ptr<Backend> backend = cpu::make_backend({.threads = 2});
  Tensor x = Tensor::from(Floats{1, 2, 3}, {3}, *backend);
};

TEST_F(ProgramTest, ACompositeWithoutAKernelIsExpanded) {
  EXPECT_EQ(dispatch(twice_op, {x})[0].read<float>(), (Floats{2, 4, 6}));
}

TEST_F(ProgramTest, AMissingPrimitiveNamesOpDtypeAndBackend) {
  EXPECT_ERROR(dispatch(orphan_op, {x}), "test_orphan", "f32 [3]", "cpu");
  EXPECT_ERROR(register_op({.name = "test_orphan", .infer = like_first}), "already registered");
}

TEST_F(ProgramTest, AKernelCanBeRegisteredFromOutside) {
  cpu::register_kernel("test_outside", [](const Node& node, cpu::Kernel& kernel) {
    kernel.add_loop(node.inputs[0].count(), 1, [node](cpu::Range range) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        cpu::data<float>(node.outputs[0])[i] = -cpu::data<float>(node.inputs[0])[i];
      }
    });
    return true;
  });
  EXPECT_EQ(dispatch(outside_op, {x})[0].read<float>(), (Floats{-1, -2, -3}));
}

TEST_F(ProgramTest, AReplaySeesNewData) {
  Program program = Program::capture(*backend, [&] { return Tensors{dispatch(twice_op, {x})[0] * x}; });
  EXPECT_EQ(program.outputs()[0].read<float>(), (Floats{0, 0, 0}));
  program.run();
  EXPECT_EQ(program.outputs()[0].read<float>(), (Floats{2, 8, 18}));
  x.write(Floats{4, 5, 6});
  EXPECT_EQ(program.run_timed().size(), 2U);
  EXPECT_EQ(program.outputs()[0].read<float>(), (Floats{32, 50, 72}));
}

TEST_F(ProgramTest, ALongChainReusesTwoPlacesAndSharesItsArena) {
  const auto chain = [&] {
    Tensor y = x;
    for (int i = 0; i < 50; ++i) y = y + x;
    return Tensors{y};
  };
  Arena arena;
  Program first = Program::capture(*backend, chain, {.arena = &arena});
  const Buffer* buffer = arena.buffer.get();
  Program second = Program::capture(*backend, chain, {.arena = &arena});
  EXPECT_EQ(first.arena_bytes(), 2 * ArenaPlan::alignment);
  EXPECT_EQ(arena.buffer.get(), buffer);
  first.run();
  x.write(Floats{0, 0, 1});
  second.run();
  EXPECT_EQ(first.outputs()[0].read<float>(), (Floats{51, 102, 153}));
  EXPECT_EQ(second.outputs()[0].read<float>(), (Floats{0, 0, 51}));
}

TEST_F(ProgramTest, ObservedValuesSurviveWithTheirScopes) {
  const auto layers = [&] {
    Tensor y = x;
    for (int layer = 0; layer < 4; ++layer) {
      const Scope scope("layer", layer);
      y = observe(y + x);
    }
    return Tensors{y + x};
  };
  Program program = Program::capture(*backend, layers, {.observe = true});
  program.run();
  ASSERT_EQ(program.observations().size(), 4U);
  EXPECT_EQ(program.observations()[0].tensor.read<float>(), (Floats{2, 4, 6}));
  EXPECT_EQ(program.observations()[3].scope, (ScopeName{"layer", 3}));
  EXPECT_EQ(program.steps().back().scope, ScopeName{});
  EXPECT_TRUE(Program::capture(*backend, layers).observations().empty());
}

TEST_F(ProgramTest, ACaptureCannotReadValuesAndItsFailureLeavesEagerOpsWorking) {
  const auto reads = [&] {
    (x + x).read<float>();
    return Tensors{};
  };
  EXPECT_ERROR(Program::capture(*backend, reads), "being captured");
  EXPECT_EQ((x + x).read<float>(), (Floats{2, 4, 6}));
}

// Reused arena memory orders steps that share no value, and a missing barrier would show as a wrong number.
TEST_F(ProgramTest, RandomGraphsEqualTheirEagerRun) {
  const auto threaded = cpu::make_backend({.threads = 4});
  std::mt19937 random(3);
  Floats values(20000);
  for (float& value : values) value = static_cast<float>(random() % 100);
  const Tensor input = Tensor::from(values, {20000}, *threaded);
  for (unsigned seed = 0; seed < 6; ++seed) {
    const auto graph = [&] {
      std::mt19937 choice(seed);
      Tensors made{input};
      const auto recent = [&] { return made[made.size() - 1 - choice() % std::min<size_t>(made.size(), 6)]; };
      for (int i = 0; i < 40; ++i) {
        const Tensor a = recent();
        made.push_back(choice() % 2 == 0 ? a + recent() : a - recent());
      }
      return Tensors{made[40] + made[39] + made[38]};
    };
    const Floats expected = graph()[0].read<float>();
    Program program = Program::capture(*threaded, graph);
    for (int run = 0; run < 5; ++run) {
      program.run();
      ASSERT_TRUE(program.outputs()[0].read<float>() == expected) << "seed " << seed;
    }
  }
}

TEST(Planner, ValuesThatLiveTogetherNeverOverlap) {
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    std::vector<Lifetime> values(1 + random() % 30);
    for (Lifetime& value : values) {
      value = {.size = random() % 5000, .first = random() % 20};
      value.last = value.first + random() % 6;
    }
    const ArenaPlan plan = plan_arena(values);
    for (size_t a = 0; a < values.size(); ++a) {
      ASSERT_EQ(plan.offsets[a] % ArenaPlan::alignment, 0U);
      ASSERT_LE(plan.offsets[a] + values[a].size, plan.size);
      for (size_t b = 0; b < a; ++b) {
        ASSERT_TRUE(values[a].last < values[b].first || values[b].last < values[a].first ||
                    plan.offsets[a] + values[a].size <= plan.offsets[b] ||
                    plan.offsets[b] + values[b].size <= plan.offsets[a]);
      }
    }
  }
}

}  // namespace
}  // namespace treadle
