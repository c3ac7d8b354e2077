// What the families with recurrent layers must show beyond the suite.
#include <gtest/gtest.h>

#include "families/family_case.h"
#include "support/forward.h"
#include "treadle/engine/engine.h"
#include "treadle/models/memory_plan.h"

namespace treadle::testing {
namespace {

uint64_t capacity_bytes(FamilyCase& family, int64_t context) {
  return Engine(family.load(Json::Object{}, {.context = context}), {.max_sequences = 1}).stats().capacity_bytes;
}

/// The bytes that decoding one token touches, after `depth` others.
double decode_bytes(const LoadedModel& model, int64_t depth) {
  double bytes = 0;
  const auto add_up = [&](const StepReport& report) {
    bytes = static_cast<double>(report.forward.program->arena_bytes());
    for (const Step& step : report.forward.program->steps()) bytes += cost_of(step.node).bytes;
  };
  Engine engine(model, {.draft = {.enabled = false}, .observer = {.on_step = add_up}});
  engine.generate(Tokens(depth, 1), {.max_tokens = 3, .ignore_eos = true}).wait();
  return bytes;
}

TEST(RecurrentFamilies, MemoryDoesNotGrowWithTheContext) {
  FamilyCase mamba("mamba2");
  // Two layers, each with three rows of its filter's 128 channels, and eight heads of 16 by 8.
  EXPECT_EQ(state_bytes(mamba.load().model->state_specs()), 2 * (3 * 128 + 8 * 16 * 8) * sizeof(float));
  EXPECT_GT(capacity_bytes(mamba, 1024), 0U);
  EXPECT_EQ(capacity_bytes(mamba, 1 << 20), capacity_bytes(mamba, 1024));
  const LoadedModel model = mamba.load();
  EXPECT_EQ(decode_bytes(model, 3010), decode_bytes(model, 2));
}

TEST(RecurrentFamilies, OnlyAHybridsAttentionGrowsWithTheContext) {
  // Each has one layer of attention among three, with two KV heads of this width.
  for (const auto& [name, width] : {std::pair{"granite4", 8}, {"qwen3_5", 32}, {"lfm2", 8}}) {
    FamilyCase family(name);
    EXPECT_EQ(capacity_bytes(family, 4096) - capacity_bytes(family, 1024), sizeof(float) * 3072 * 2 * 2 * width)
        << name;
  }
}

TEST(RecurrentFamilies, LoadingLeavesRoomForTheStatesOfOneSequence) {
  FamilyCase family("qwen3_5");
  EXPECT_EQ(Engine(family.load(), {.max_sequences = 1}).stats().state_slots.capacity, MemoryPlan::state_slots);
}

TEST(RecurrentFamilies, ALayerIsAFewKernels) {
  const std::pair<const char*, std::string> expected[] = {
      {"qwen3_5", "projection causal_convolution gated_delta projection projection projection "},
      {"mamba2_limited", "projection causal_convolution selective_scan projection "},
      {"lfm2", "projection causal_convolution projection projection projection "}};
  for (const auto& [name, kernels] : expected) {
    FamilyCase family(name);
    const LoadedModel model = family.load();
    Sequence sequence(*model.model, *model.backend, 1);
    const Batch batch = sequence.append(Tokens{1});
    const Program program = Program::capture(*model.backend, [&] { return std::vector{model.model->forward(batch)}; });
    std::string found;
    for (const Step& step : program.steps()) {
      if (step.scope.layer == 0) found += std::string(step.node.op->name) + " ";
    }
    EXPECT_EQ(found, kernels) << name;
  }
}

TEST(RecurrentFamilies, AnUnlimitedStepReadsInEachSpelling) {
  const FamilyCase family("mamba2");
  for (const std::string infinity : {"Infinity", R"({"__float__": "Infinity"})"}) {
    const TemporaryFolder folder;
    std::filesystem::copy(family.folder / "model.safetensors", folder.path());
    folder.write("config.json", R"({"time_step_limit": [0.0, )" + infinity + "], " + family.config.dump().substr(1));
    const LoadedModel model = load_model(folder.path(), {.device = {.device = "cpu", .threads = 1}});
    EXPECT_LT(family.error(model), 0.005) << infinity;
    EXPECT_EQ(model.context, 1 << 20);
  }
}

}  // namespace
}  // namespace treadle::testing
