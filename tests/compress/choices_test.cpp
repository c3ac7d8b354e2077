// The choices that need no model: formats for a size, scales for channels, and the head's importance.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "treadle/compress/allocation.h"
#include "treadle/compress/channel_scaling.h"
#include "treadle/models/saving/head_importance.h"

namespace treadle::compress {
namespace {

/// Of every way to spend at most `bytes` on the tensors from `next` on.
double least_loss(const Choices& choices, Choices::const_iterator next, int64_t bytes) {
  if (next == choices.end()) return bytes >= 0 ? 0 : INFINITY;
  double least = INFINITY;
  for (const Option& option : next->second) {
    least = std::min(least, option.loss + least_loss(choices, std::next(next), bytes - option.bytes));
  }
  return least;
}

// Among tensors of one size whose bits quarter the loss, taking the best step each time is the best that can be done.
TEST(Allocation, FindsWhatASearchOfAllChoicesFinds) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20; ++trial) {
    Choices choices;
    for (const char* name : {"a", "b", "c", "d", "e"}) {
      const double sensitivity = 1 + random() % 1000;
      int64_t bits = 2;
      for (const DType dtype : {DType::q2_k, DType::q3_k, DType::q4_k, DType::q5_k}) {
        choices[name].push_back({.dtype = dtype, .bytes = 10 * bits, .loss = sensitivity / std::pow(4, bits)});
        ++bits;
      }
    }
    const int64_t bytes = least_bytes(choices) + static_cast<int64_t>(random() % 170);
    Option total = {};
    for (const auto& [name, dtype] : allocate(choices, bytes)) {
      const Option& option = *std::ranges::find(choices.at(name), dtype, &Option::dtype);
      total.bytes += option.bytes;
      total.loss += option.loss;
    }
    EXPECT_LE(total.bytes, bytes);
    EXPECT_NEAR(total.loss, least_loss(choices, choices.begin(), bytes), 1e-9);
  }
}

TEST(Allocation, OffersOnlyBlocksThatTheRowsFillAndNothingLargerThanTheSource) {
  const Choices choices = list_choices({{"blk.0.ffn_up.weight", {4, 256}, DType::q4_k},
                                        {"blk.0.ffn_down.weight", {64, 40}, DType::f32},
                                        {"blk.0.ffn_norm.weight", {256}, DType::f32}});
  const auto formats_of = [&](const char* tensor) {
    std::string names;
    for (const Option& option : choices.at(tensor)) names += std::string(name(option.dtype)) + " ";
    return names;
  };
  EXPECT_EQ(choices.size(), 2);
  EXPECT_EQ(formats_of("blk.0.ffn_up.weight"), "q2_k q3_k iq4_xs q4_k ");
  EXPECT_EQ(formats_of("blk.0.ffn_down.weight"), "f16 f32 ");
}

TEST(ChannelScaling, EnlargesTheColumnsThatMatterAndLeavesEqualOnes) {
  std::mt19937 random(2);
  std::normal_distribution<float> normal;
  RowSample sample = {.dtype = DType::q4_0, .values = std::vector<float>(size_t{192} * 64)};
  for (float& value : sample.values) value = normal(random);
  ThreadPool pool(1);
  std::vector<float> importance(64, 1);
  EXPECT_TRUE(choose_scales({&sample, 1}, importance, pool).empty());
  importance[5] = importance[40] = 100;
  const std::vector<float> scales = choose_scales({&sample, 1}, importance, pool);
  ASSERT_EQ(scales.size(), 64);
  for (int i = 0; i < 64; ++i) EXPECT_EQ(scales[i] > 1.3, importance[i] > 1) << i;
}

TEST(HeadImportance, FollowsTheChannelsThatTheLastNormEnlarges) {
  const auto importance_after = [](const std::vector<float>& weight) {
    const Tensor norm = Tensor::on_host({{4}});
    norm.write(weight);
    SourceTensors tensors = {{"token_embd.weight", {8, 4}},
                             {"output_norm.weight", {4}, DType::f32, [norm] { return norm; }},
                             {"output.weight", {8, 4}}};
    weigh_head(tensors);
    EXPECT_TRUE(tensors[0].importance.empty());
    return tensors[2].importance;
  };
  EXPECT_EQ(importance_after({1, -10, 0.1F, 1}), (std::vector<float>{4, 100, 4, 4}));
  EXPECT_TRUE(importance_after({1, 1.5F, 0.1F, 1}).empty());
  EXPECT_TRUE(importance_after({1, NAN, 10, 1}).empty());
}

}  // namespace
}  // namespace treadle::compress
