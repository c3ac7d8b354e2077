#include "treadle/quant/codec.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "quant/blocks.h"
#include "support/errors.h"
#include "treadle/quant/block_format.h"
#include "treadle/quant/checkpoint_blocks.h"

namespace treadle::quant {
namespace {

constexpr DType block_dtypes[] = {DType::q4_0,    DType::q4_1,   DType::q5_0,   DType::q5_1,    DType::q8_0,
                                  DType::q4_k,    DType::q5_k,   DType::q6_k,   DType::mxfp4,   DType::q2_k,
                                  DType::q3_k,    DType::iq4_nl, DType::iq4_xs, DType::iq1_s,   DType::iq1_m,
                                  DType::iq2_xxs, DType::iq2_xs, DType::iq2_s,  DType::iq3_xxs, DType::iq3_s,
                                  DType::tq1_0,   DType::tq2_0};

TEST(DType, NamesAreFoundInAnyCase) {
  for (int i = 0; i <= static_cast<int>(DType::mxfp4); ++i) EXPECT_EQ(find_dtype(name(DType(i))), DType(i));
  EXPECT_EQ(find_dtype("Q4_K"), DType::q4_k);
  EXPECT_EQ(find_dtype("q4_k_m"), std::nullopt);
  EXPECT_EQ(find_dtype(""), std::nullopt);
}

TEST(BlockFormat, DescriptorsAgreeWithTheirBlocks) {
  for (const DType dtype : block_dtypes) {
    const BlockFormat& format = block_format(dtype);
    EXPECT_EQ(format.values, block_values(dtype));
    EXPECT_EQ(format.bytes, block_bytes(dtype));
    const auto bytes = fixture_of<std::byte>(name(dtype), ".blocks");
    int highest = 0;
    for (size_t offset = 0; offset < bytes.size(); offset += format.bytes) {
      UnpackedBlock block;
      format.unpack(&bytes[offset], block);
      highest = std::max<int>(highest, *std::max_element(block.codes, block.codes + format.values));
    }
    EXPECT_EQ(std::bit_width(static_cast<unsigned>(highest)), format.bits) << name(dtype);
  }
  EXPECT_ERROR(block_format(DType::f16), "f16 is not a block format");
}

TEST(Codec, DecodesAsTheGgufPackageDoes) {
  for (const DType dtype : block_dtypes) {
    const auto expected = fixture_of<uint32_t>(name(dtype), ".values");
    const auto values = decoded(dtype, fixture_of<std::byte>(name(dtype), ".blocks"));
    ASSERT_EQ(values.size(), 2048);
    for (size_t i = 0; i < values.size(); ++i) {
      ASSERT_EQ(std::bit_cast<uint32_t>(values[i]), expected[i]) << name(dtype) << " value " << i;
    }
  }
}

TEST(Codec, DecodesTheBlocksOfCheckpoints) {
  std::vector<float> values(checkpoint_block_values);
  Int4Block integers = {.scales = {0x4000, 0xB800}, .zeros = 0x93};  // 2 and -0.5
  Nf4Block levels = {.scale = 4};
  for (int i = 0; i < 32; ++i) integers.codes[i] = levels.codes[i] = i % 16 + 16 * (i / 2);
  decode_checkpoint_blocks(DType::int4, reinterpret_cast<const std::byte*>(&integers), values);
  for (int i = 0; i < 32; ++i) {
    EXPECT_EQ(values[i], 2 * (i % 16 - 3));
    EXPECT_EQ(-2 * values[32 + i], i / 2 - 9);
  }
  decode_checkpoint_blocks(DType::nf4, reinterpret_cast<const std::byte*>(&levels), values);
  for (size_t i = 0; i < 32; ++i) {
    EXPECT_EQ(values[2 * i], 4 * nf4_levels[i % 16]);
    EXPECT_EQ(values[2 * i + 1], 4 * nf4_levels[i / 2]);
  }
}

TEST(Codec, EncodesAsTheGgufPackageDoes) {
  const auto inputs = fixture_of<float>("inputs", ".values");
  for (const DType dtype : {DType::q8_0, DType::q4_0, DType::f16, DType::bf16}) {
    const auto expected = fixture_of<std::byte>(name(dtype), ".quantized");
    const auto bytes = encoded(dtype, inputs);
    EXPECT_EQ(std::ranges::mismatch(bytes, expected).in1 - bytes.begin(), std::ssize(expected)) << name(dtype);
  }
}

TEST(Codec, EveryF16HasTheValueOfItsDefinition) {
  std::vector<std::byte> bytes(1 + 2 * 65535);  // unaligned, and not a whole number of vectors
  for (uint16_t bits = 0; bits < 65535; ++bits) std::memcpy(&bytes[1 + 2 * bits], &bits, 2);
  std::vector<float> values(65535);
  decode(DType::f16, &bytes[1], values);
  for (uint16_t bits = 0; bits < 65535; ++bits) {
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    if (exponent == 31 && fraction != 0) {
      ASSERT_TRUE(std::isnan(values[bits]));
      continue;
    }
    const double finite = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    ASSERT_EQ(values[bits], (bits >> 15 != 0 ? -1 : 1) * (exponent == 31 ? INFINITY : finite)) << bits;
    ASSERT_EQ(to_f16(values[bits]), bits);
  }
}

TEST(Codec, HalvesRoundToNearestAndTiesToEven) {
  const auto check = [](auto widen, auto narrow, uint16_t below) {
    const auto middle = static_cast<float>((double{widen(below)} + widen(below + 1)) / 2);
    return narrow(middle) == below + below % 2 && narrow(std::nextafter(middle, 0.0F)) == below &&
           narrow(std::nextafter(middle, INFINITY)) == below + 1;
  };
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) ASSERT_TRUE(check(from_f16, to_f16, bits)) << bits;
  for (uint16_t bits = 0; bits < 0x7f7f; ++bits) ASSERT_TRUE(check(from_bf16, to_bf16, bits)) << bits;
  EXPECT_EQ(to_f16(65519.99F), 0x7bff);
  EXPECT_EQ(to_f16(65520), 0x7c00);
  EXPECT_EQ(to_f16(-1e30F), 0xfc00);
  const auto smallest_nan = std::bit_cast<float>(0x7f800001);
  EXPECT_TRUE(std::isnan(from_f16(to_f16(smallest_nan))));
  EXPECT_TRUE(std::isnan(from_bf16(to_bf16(smallest_nan))));
}

TEST(Codec, QuantizingStaysWithinOneStep) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::normal_distribution<float> normal(0, std::ldexp(1.0F, round % 16 - 6));
    std::vector<float> values(32);
    for (float& value : values) value = normal(random);
    const float largest = std::abs(std::ranges::max(values, {}, [](float value) { return std::abs(value); }));
    // Q4_0 has no code for +8, so that side may be a whole step off.
    for (const auto& [dtype, error] : {std::pair{DType::q8_0, 0.5 / 127}, std::pair{DType::q4_0, 1.0 / 8}}) {
      const auto result = decoded(dtype, encoded(dtype, values));
      for (int i = 0; i < 32; ++i) ASSERT_NEAR(result[i], values[i], largest * (error + 0x1p-11));
    }
  }
}

TEST(Codec, VanishingValuesBecomeZero) {
  for (const DType dtype : {DType::q8_0, DType::q4_0}) {
    EXPECT_EQ(decoded(dtype, encoded(dtype, std::vector<float>(32, 1e-39F))), std::vector<float>(32, 0));
  }
}

TEST(Codec, RefusesWhatAFormatCannotHold) {
  for (const DType dtype : {DType::q8_0, DType::q4_0}) {
    for (int place = 0; place < 32; ++place) {
      for (const float bad : {NAN, INFINITY, -INFINITY, 1e7F}) {
        std::vector<float> values(32, 1);
        values[place] = bad;
        EXPECT_ERROR(encoded(dtype, values), "cannot be quantized");
      }
    }
  }
  EXPECT_ERROR(encoded(DType::q8_0, std::vector<float>(33)), "blocks of 32", "33");
  EXPECT_ERROR(encoded(DType::mxfp4, std::vector<float>(256)), "cannot write mxfp4");
  EXPECT_ERROR(decoded(DType::i32, std::vector<std::byte>(4)), "i32");
}

}  // namespace
}  // namespace treadle::quant
