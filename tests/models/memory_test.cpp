// How loading fits weights, the cache and recurrent state into a device.
#include <gtest/gtest.h>

#include "models/model_folder.h"
#include "support/errors.h"
#include "treadle/engine/execution/capacity.h"
#include "treadle/models/memory_plan.h"
#include "treadle/models/placement.h"

namespace treadle::testing {
namespace {

bool holds(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

/// A device with a set amount of memory, which only counts the weights that it is given.
class SmallDevice : public Backend {
 public:
  explicit SmallDevice(uint64_t free) : free_(free) {}

  std::string_view name() const override { return "small"; }
  std::string description() const override { return "small"; }
  uint64_t free_memory() const override { return free_; }
  DeviceLimits measure_limits() override { return {}; }
  std::shared_ptr<Buffer> allocate(size_t size) override { return std::make_shared<Buffer>(size); }
  void upload(Buffer&, size_t, std::span<const std::byte>) override {}
  void download(const Buffer&, size_t, std::span<std::byte>) override {}
  Tensor load_weight(const Tensor& source, const WeightOptions& options) override {
    uses.push_back(options.use);
    free_ -= options.use == WeightUse::values ? source.count() * sizeof(float) : source.bytes();
    return source;
  }
  Tensor allocate_cache(const TensorSpec&, Layout) override { return {}; }
  std::unique_ptr<Kernel> prepare(const Node&) override { return nullptr; }
  void fuse(std::vector<Step>&, std::span<const Tensor>) override {}
  std::unique_ptr<Executable> compile(std::span<const Step>) override { return nullptr; }

  std::vector<WeightUse> uses;

 private:
  uint64_t free_;
};

TEST(Cache, IsAsPreciseAsTheWeightsUnlessOneIsNamed) {
  EXPECT_EQ(ModelFolder("llama").load().kv_type, DType::f32);
  EXPECT_EQ(ModelFolder("llama").load({.quantize = DType::q8_0}).kv_type, DType::f16);
  EXPECT_EQ(ModelFolder("llama").load({.kv_type = DType::f16}).kv_type, DType::f16);
}

TEST(Cache, AFormatThatCannotServeIsRefusedBeforeAnyWeightIsLoaded) {
  const auto device = std::make_shared<SmallDevice>(uint64_t{1} << 32);
  ModelFolder folder("qwen3");
  EXPECT_ERROR(folder.load({.backend = device, .kv_type = DType::fp8}), "fp8", "multiple of 64", "have 32");
  EXPECT_ERROR(folder.load({.backend = device, .kv_type = DType::bf16}), "f32, f16, q8_0 or fp8, not bf16");
  EXPECT_ERROR(folder.load({.backend = device, .quantize = DType::fp8}), "cannot quantize to fp8");
  EXPECT_TRUE(device->uses.empty());
}

TEST(Context, IsTheLargestThatFits) {
  // Two layers of bf16 matrices, the embedding and the head, and five f32 norms.
  constexpr uint64_t weights = 2 * (2 * (2 * 64 * 64 + 2 * 32 * 64 + 3 * 48 * 64) + 2 * 96 * 64) + 4 * 5 * 64;
  constexpr uint64_t token = 2 * 2 * 32 * 4;  // layers, key and value, width, f32
  const auto device = [](uint64_t spare) {
    return std::make_shared<SmallDevice>(MemoryPlan::work_bytes + weights + spare);
  };
  ModelFolder folder("llama");
  folder.edit(R"({"max_position_embeddings": 4096})");

  EXPECT_EQ(folder.load({.backend = device(4096 * token)}).context, 4096);
  EXPECT_EQ(folder.notes, "");
  EXPECT_EQ(folder.load({.backend = device(1024 * token)}).context, 1024);
  EXPECT_TRUE(holds(folder.notes, "1,024 tokens") && holds(folder.notes, "4,096")) << folder.notes;
  EXPECT_EQ(folder.load({.backend = device(1024 * token - 1)}).context, 1024 - page_tokens);
  EXPECT_GT(folder.load({.backend = device(1024 * token), .quantize = DType::q4_0}).context, 1024);

  const auto small = device(1024 * token);
  EXPECT_ERROR(folder.load({.backend = small, .context = 2048}), "1.0 MiB for a context of 2,048", "--context 1024");
  EXPECT_TRUE(small->uses.empty());
  EXPECT_ERROR(folder.load({.backend = std::make_shared<SmallDevice>(1 << 20)}), folder.path, "1.0 MiB free",
               "--quantize q4_0");
}

TEST(Placement, LeavesAChosenDeviceOnlyIfNotEvenTheCacheFits) {
  constexpr uint64_t token = 2 * 2 * 32 * 4;
  ModelFolder folder("llama");
  folder.edit(R"({"max_position_embeddings": 4096})");
  const Checkpoint checkpoint = hugging_face_checkpoint(folder.folder.path() / "config.json", folder.path);
  const auto stays = [&](int64_t context, uint64_t spare_tokens) {
    const auto small = std::make_shared<SmallDevice>(MemoryPlan::work_bytes + spare_tokens * token);
    return place_model("m", checkpoint, {.backend = small, .reason = "it is there"}, {.context = context})
               .backend->name() == "small";
  };
  EXPECT_TRUE(stays(0, 300));
  EXPECT_FALSE(stays(0, 200));
  EXPECT_TRUE(stays(64, 200));
  EXPECT_FALSE(stays(512, 300));
}

TEST(Context, CostsAWindowOrAStateNothingMoreAsItGrows) {
  const auto longest = [](const std::vector<CacheSpec>& caches, uint64_t state) {
    const MemoryPlan plan = {.free_bytes = MemoryPlan::work_bytes + (8 << 20),
                             .caches = caches,
                             .state_bytes = state,
                             .trained_length = 1 << 20};
    return plan.choose_context(0, {});
  };
  const CacheSpec full = {.kv_heads = 1, .key_width = 256, .value_width = 256};  // 1 KiB for a token
  CacheSpec windowed = full;
  windowed.window = 128;
  EXPECT_EQ(longest({full, full}, 0), 4096);
  EXPECT_GT(longest({full, windowed}, 0), 6000);
  EXPECT_LT(longest({full, windowed}, 0), 8192 - 128);
  EXPECT_EQ(longest({windowed, {}}, 1 << 10), 1 << 20);
  EXPECT_ERROR(longest({}, 8 << 20), "needs");
}

TEST(Context, CountsTheStatesOfOneSequenceOnce) {
  const auto load = [](uint64_t free) {
    return load_model(fixture("families/mamba2"), {.backend = std::make_shared<SmallDevice>(free)});
  };
  const LoadedModel roomy = load(1 << 30);
  const uint64_t weights = (1 << 30) - roomy.backend->free_memory();
  const uint64_t needed =
      MemoryPlan::work_bytes + weights + capacity_bytes(roomy, plan_capacity(roomy, {.max_sequences = 1}));
  EXPECT_NO_THROW(load(needed));
  EXPECT_ERROR(load(needed - 1), "needs");
}

TEST(Context, ThatLoadingChoseStandsWhenADraftModelTakesMemoryAfterIt) {
  for (const char* name : {"families/llama", "families/qwen3_5"}) {
    LoadedModel model = load_model(fixture(name), {.backend = std::make_shared<SmallDevice>(1 << 30)});
    model.backend = std::make_shared<SmallDevice>(1);
    EXPECT_NO_THROW(plan_capacity(model, {.max_sequences = 1})) << name;
    EXPECT_ERROR(plan_capacity(model, {.cache_tokens = 2 * model.context, .max_sequences = 2}), "is free");
  }
}

TEST(Load, KeepsAnUntiedEmbeddingAsATableAndLoadsATiedOneOnce) {
  const auto uses_of = [](const char* name, WeightUse use) {
    const auto device = std::make_shared<SmallDevice>(1 << 30);
    ModelFolder(name).load({.backend = device});
    return std::ranges::count(device->uses, use);
  };
  EXPECT_EQ(uses_of("llama", WeightUse::table), 1);
  EXPECT_EQ(uses_of("llama", WeightUse::matrix), 2 * 7 + 1);
  EXPECT_EQ(uses_of("qwen2", WeightUse::table), 0);
  EXPECT_EQ(uses_of("qwen2", WeightUse::matrix), 2 * 7 + 1);
}

}  // namespace
}  // namespace treadle::testing
