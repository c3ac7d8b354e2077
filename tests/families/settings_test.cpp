// What only some families have.
#include <gtest/gtest.h>

#include "families/family_case.h"
#include "treadle/nn/attention.h"

namespace treadle::testing {
namespace {

TEST(LongRope, TakesItsFactorsFromTheContext) {
  FamilyCase family("phi4_mini_short");
  EXPECT_LT(family.error(family.load(Json::Object{}, {.context = 128})), 0.005);
  EXPECT_GT(family.error(family.load(Json::Object{}, {.context = 129})), 0.02);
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

TEST(Alibi, HasTheSlopesOfItsPaper) {
  EXPECT_EQ(alibi_slopes(4), (std::vector<float>{0x1p-2f, 0x1p-4f, 0x1p-6f, 0x1p-8f}));
  EXPECT_EQ(alibi_slopes(6), (std::vector<float>{0x1p-2f, 0x1p-4f, 0x1p-6f, 0x1p-8f, 0x1p-1f, 0x1p-3f}));
}

}  // namespace
}  // namespace treadle::testing
