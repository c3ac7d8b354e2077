// What only some families have.
#include <gtest/gtest.h>

#include "families/family_case.h"
#include "support/forward.h"
#include "treadle/models/latent_config.h"
#include "treadle/nn/attention.h"

namespace treadle::testing {
namespace {

TEST(LongRope, TakesItsFactorsFromTheContext) {
  FamilyCase family("phi4_mini_short");
  EXPECT_LT(family.error(family.load(Json::Object{}, {.context = 128})), 0.005);
  EXPECT_GT(family.error(family.load(Json::Object{}, {.context = 129})), 0.02);
}

TEST(LongRope, HasTwoOlderNames) {
  FamilyCase family("phi4_mini_short");
  for (const char* name : {"su", "yarn"}) {
    Json scaling = family.config.at("rope_scaling");
    scaling.set("type", name);
    EXPECT_LT(family.error(family.load(Json::Object{{"rope_scaling", scaling}}, {.context = 128})), 0.005) << name;
  }
}

TEST(Phi, KeepsNoWindowThatTheContextCannotReach) {
  FamilyCase family("phi4_mini");
  EXPECT_EQ(family.load().model->cache_specs()[0].window, 0);
  EXPECT_EQ(family.load(Json::Object{}, {.context = 2000}).model->cache_specs()[0].window, 1024);
}

TEST(Gemma4, KeepsNoCacheForLayersThatShareKeys) {
  std::vector<int64_t> values_of_a_token;
  for (const CacheSpec& spec : FamilyCase("gemma4").load().model->cache_specs()) {
    values_of_a_token.push_back(spec.kv_heads * (spec.key_width + spec.value_width));
  }
  EXPECT_EQ(values_of_a_token, (std::vector<int64_t>{32, 32, 64, 0, 0}));
}

TEST(Multimodal, SaysWhichPartsItLeft) {
  FamilyCase family("gemma3_multimodal");
  family.load();
  EXPECT_NE(family.notes.find("loads its text model, and leaves 2 other parts (multi_modal_projector, vision_tower)"),
            std::string::npos)
      << family.notes;
  EXPECT_EQ(family.notes.find("unused"), std::string::npos) << family.notes;
}

TEST(Multimodal, NeedNotNameItsTextModel) {
  FamilyCase family("gemma3_multimodal");
  EXPECT_LT(family.error(family.load(Json::Object{{"model_type", nullptr}})), 0.005);
}

// DeepSeek's older GGUF files hold both matrices of each head in one quantized tensor.
TEST(LatentAttention, SplitsAQuantizedProjection) {
  const Json fields =
      Json::parse(R"({"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1, "rope_theta": 100,
      "kv_lora_rank": 32, "qk_nope_head_dim": 3, "qk_rope_head_dim": 2, "v_head_dim": 1})",
                  "config");
  // Row r holds r in column 0, and 127 in the last so that q8_0 is exact.
  std::vector<float> rows(8 * 32);
  for (size_t row = 0; row < 8; ++row) {
    rows[row * 32] = static_cast<float>(row);
    rows[row * 32 + 31] = 127;
  }
  const Tensor stored = Tensor::on_host({{8, 32}, DType::q8_0});
  quant::encode(DType::q8_0, rows, stored.host_data());
  Checkpoint checkpoint = {.config = {fields, "config"}};
  checkpoint.add("layers.0.self_attn.kv_b_proj.weight", {.shape = stored.shape(), .data = stored});
  arrange_latent_tensors(checkpoint);

  const auto values_of = [&](const std::string& stack) {
    return floats_of(checkpoint.tensors.at("layers.0.self_attn." + stack + ".weight").restore({}));
  };
  const std::vector<float> keys = values_of("k_b_proj");  // [2 * 32, 3]
  ASSERT_EQ(keys.size(), 192U);
  EXPECT_EQ((std::vector{keys[1], keys[2], keys[3], keys[95], keys[96], keys[98]}),
            (std::vector<float>{1, 2, 0, 127, 4, 6}));
  const std::vector<float> values = values_of("v_b_proj");  // [2, 32]
  ASSERT_EQ(values.size(), 64U);
  EXPECT_EQ((std::vector{values[0], values[31], values[32]}), (std::vector<float>{3, 127, 7}));
}

TEST(Alibi, HasTheSlopesOfItsPaper) {
  EXPECT_EQ(alibi_slopes(4), (std::vector<float>{0x1p-2f, 0x1p-4f, 0x1p-6f, 0x1p-8f}));
  EXPECT_EQ(alibi_slopes(6), (std::vector<float>{0x1p-2f, 0x1p-4f, 0x1p-6f, 0x1p-8f, 0x1p-1f, 0x1p-3f}));
}

}  // namespace
}  // namespace treadle::testing
