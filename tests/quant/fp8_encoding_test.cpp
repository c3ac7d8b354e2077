#include "treadle/quant/fp8_encoding.h"

#include <cmath>
#include <random>

#include "quant/blocks.h"
#include "support/errors.h"

namespace treadle::quant {
namespace {

/// By the format's definition: four bits of exponent with a bias of 7, and three of fraction.
float level_of(int code) {
  const int exponent = code >> 3;
  return std::ldexp(static_cast<float>(code % 8 + (exponent > 0 ? 8 : 0)), std::max(exponent, 1) - 10);
}

TEST(Fp8, RoundsToTheNearestCodeAndTiesToEven) {
  for (int code = 0; code < 0x7E; ++code) {
    const float middle = (level_of(code) + level_of(code + 1)) / 2;
    EXPECT_EQ(to_e4m3(level_of(code)), code);
    EXPECT_EQ(to_e4m3(std::nextafter(middle, 0.0F)), code);
    EXPECT_EQ(to_e4m3(middle), code + code % 2);
    EXPECT_EQ(to_e4m3(-std::nextafter(middle, 500.0F)), 0x80 + code + 1);
  }
  for (const float large : {448.0F, 470.0F, INFINITY}) EXPECT_EQ(to_e4m3(large), 0x7E);
}

TEST(Fp8, ABlockKeepsItsLargestValueAndFourBitsOfTheOthersAtAnySize) {
  std::minstd_rand random(1);
  for (const float size : {1e-3F, 1.0F, 70'000.0F}) {
    std::vector<float> values(128);
    for (float& value : values) value = size * std::uniform_real_distribution<float>(-0.9F, 0.9F)(random);
    values[70] = -size;
    const std::vector<float> back = decoded(DType::fp8, encoded(DType::fp8, values));
    for (size_t i = 0; i < values.size(); ++i) EXPECT_NEAR(back[i], values[i], std::abs(values[i]) / 16 + size * 3e-6);
    EXPECT_NEAR(back[70], -size, size / 2048);
  }
  EXPECT_EQ(decoded(DType::fp8, encoded(DType::fp8, std::vector<float>(64))), std::vector<float>(64));
}

TEST(Fp8, RefusesWhatABlockCannotHold) {
  for (const float bad : {NAN, INFINITY, -115'000.0F}) {
    std::vector<float> values(64, 1);
    values[9] = bad;
    EXPECT_ERROR(encoded(DType::fp8, values), "cannot be stored as fp8");
  }
  EXPECT_ERROR(encoded(DType::fp8, std::vector<float>(96)), "blocks of 64", "96");
}

}  // namespace
}  // namespace treadle::quant
