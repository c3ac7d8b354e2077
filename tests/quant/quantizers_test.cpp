#include <algorithm>
#include <cmath>
#include <random>
#include <sstream>

#include "quant/blocks.h"
#include "support/errors.h"
#include "treadle/base/error.h"
#include "treadle/base/json.h"
#include "treadle/quant/error_feedback.h"
#include "treadle/quant/importance.h"
#include "treadle/quant/mix.h"
#include "treadle/quant/pack.h"

namespace treadle::quant {
namespace {

using Values = std::vector<float>;

constexpr DType searched[] = {DType::q4_1, DType::q5_0, DType::q5_1, DType::q4_k,   DType::q5_k,
                              DType::q6_k, DType::q2_k, DType::q3_k, DType::iq4_nl, DType::iq4_xs};

Json peer() { return Json::read(testing::fixture("quant") / "llama_quantize.json"); }
Values weights() { return fixture_of<float>("weights", ".values"); }  // [12, 256]
Values rounded(DType dtype, const Values& values) { return decoded(dtype, encoded(dtype, values)); }

Values rounded(DType dtype, const Values& values, const Values& importance) {
  std::vector<std::byte> bytes(byte_size(dtype, std::ssize(values)));
  encode_weighted(dtype, values, importance, bytes.data());
  return decoded(dtype, bytes);
}

/// The squared error over the squared values.
double error(const Values& result, const Values& values, const Values& importance = {1}) {
  double lost = 0;
  double all = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    lost += importance[i % importance.size()] * std::pow(double{result[i]} - values[i], 2);
    all += importance[i % importance.size()] * std::pow(values[i], 2);
  }
  return lost / all;
}

Values normal_values(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Values values(count);
  for (float& value : values) value = normal(random);
  return values;
}

TEST(Search, PackingUndoesUnpacking) {
  for (const DType dtype : searched) {
    const BlockFormat& format = block_format(dtype);
    const auto bytes = fixture_of<std::byte>(name(dtype), ".blocks");
    std::vector<std::byte> packed(bytes.size());
    for (size_t offset = 0; offset < bytes.size(); offset += format.bytes) {
      UnpackedBlock block;
      format.unpack(&bytes[offset], block);
      pack(format, block, &packed[offset]);
    }
    EXPECT_TRUE(packed == bytes) << name(dtype);
  }
}

TEST(Search, WritesWhatTheGgufPackageReadAndLosesLessThanLlamaCpp) {
  for (const DType dtype : searched) {
    const Values result = rounded(dtype, weights());
    EXPECT_TRUE(result == fixture_of<float>(name(dtype), ".searched")) << name(dtype);
    EXPECT_LT(error(result, weights()), 0.97 * peer().at("errors").at(name(dtype)).number()) << name(dtype);
  }
}

TEST(Search, ABlockDoesNotDependOnItsNeighbours) {
  const Values values = weights();
  for (const DType dtype : searched) {
    const BlockFormat& format = block_format(dtype);
    std::vector<std::byte> bytes(byte_size(dtype, std::ssize(values)));
    for (int64_t i = 0; i < std::ssize(values); i += format.values)
      format.quantize(&values[i], &bytes[byte_size(dtype, i)]);
    EXPECT_TRUE(bytes == encoded(dtype, values)) << name(dtype);
  }
}

TEST(Search, KeepsZeroConstantAndLoneValues) {
  for (const DType dtype : searched) {
    const double share = block_format(dtype).levels != nullptr ? 1e-2 : 2e-3;  // their level nearest 0 is 1 of 127
    for (const float value : {0.0F, -0.0F, 1e-44F, -1e-39F, 1e-20F, 1e-9F, 0.3F, -0.3F, 60000.0F, -60000.0F}) {
      Values lone(256);
      lone[37] = value;
      for (const Values& values : {Values(256, value), lone}) {
        const Values result = rounded(dtype, values);
        for (int i = 0; i < 256; ++i) ASSERT_NEAR(result[i], values[i], std::abs(value) * share + 1e-8) << name(dtype);
      }
    }
  }
}

TEST(Search, LosesLittleAtEverySizeAndOffset) {
  for (const DType dtype : searched) {
    for (int exponent = -14; exponent <= 11; ++exponent) {
      for (const float offset : {0.0F, 3.0F, -20.0F}) {
        Values values = normal_values(256, exponent + 14);
        for (float& value : values) value = std::ldexp(value + offset, exponent);
        // Even steps across three deviations each way would lose 3 / 4^bits.
        ASSERT_LT(error(rounded(dtype, values), values), 3 * std::pow(4, -block_format(dtype).bits))
            << name(dtype) << " at 2^" << exponent << " about " << offset;
      }
    }
  }
}

TEST(Search, HugeValuesAreKeptOrRefused) {
  for (const DType dtype : searched) {
    bool refused = false;
    for (float size = 1e4F; !refused; size *= 1.1F) {
      Values values = normal_values(256, 3);
      for (float& value : values) value *= size;
      try {
        ASSERT_LT(error(rounded(dtype, values), values), std::max(0.01, 3 * std::pow(4, -block_format(dtype).bits)))
            << name(dtype) << " at " << size;
      } catch (const Error& refusal) {
        EXPECT_EQ(refusal.kind(), ErrorKind::numeric);
        refused = true;
      }
    }
    for (const float bad : {NAN, INFINITY, -INFINITY, 3e38F}) {
      for (const int place : {0, 100, 511}) {
        Values values(512, 1);
        values[place] = bad;
        EXPECT_ERROR(encoded(dtype, values), "cannot be quantized", name(dtype));
      }
    }
  }
}

TEST(Search, ImportanceLowersTheWeightedError) {
  Values importance = normal_values(256, 4);
  for (float& value : importance) value = std::exp(1.5F * value);
  for (const DType dtype : {DType::q4_0, DType::q4_1, DType::q5_0, DType::q5_1, DType::q4_k, DType::q5_k, DType::q6_k,
                            DType::q2_k, DType::q3_k, DType::iq4_nl, DType::iq4_xs}) {
    EXPECT_LT(error(rounded(dtype, weights(), importance), weights(), importance),
              0.9 * error(rounded(dtype, weights()), weights(), importance))
        << name(dtype);
  }
}

TEST(Search, OnlyTheRatiosOfImportanceMatter) {
  Values lone(256);
  lone[5] = 1;
  for (const DType dtype : searched) {
    const Values plain = rounded(dtype, weights());
    for (const float each : {0.0F, 1e-42F, 1.0F, 3e38F}) {
      EXPECT_TRUE(rounded(dtype, weights(), Values(256, each)) == plain) << name(dtype) << " with " << each;
    }
    EXPECT_LT(error(rounded(dtype, weights(), lone), weights()), 2 * error(plain, weights())) << name(dtype);
  }
  EXPECT_TRUE(rounded(DType::q8_0, weights(), lone) == rounded(DType::q8_0, weights()));
}

TEST(Search, RefusesBadImportance) {
  for (const float bad : {NAN, INFINITY, -1.0F}) {
    Values importance(256, 1);
    importance[9] = bad;
    EXPECT_ERROR(rounded(DType::q4_k, weights(), importance), "column 9");
  }
  for (const int width : {0, 32, 1280}) EXPECT_ERROR(rounded(DType::q4_k, weights(), Values(width)), "each column");
}

TEST(Mix, PicksWhatLlamaQuantizePicks) {
  const std::pair<const char*, Role> parts[] = {
      {"attn_q", Role::other},       {"attn_k", Role::other}, {"attn_v", Role::value}, {"attn_qkv", Role::value},
      {"attn_output", Role::output}, {"ffn_up", Role::other}, {"ffn_down", Role::down}};
  const Json recorded = peer();
  ASSERT_EQ(recorded.at("mixes").array().size(), 3 * mix_names().size());
  for (const Json& row : recorded.at("mixes").array()) {
    const Mix mix = find_mix(row.at("mix").string()).value();
    MatrixPlace place = {.role = Role::head,
                         .layers = row.at("layers").integer(),
                         .width = row.at("width").integer(),
                         .heads_for_kv_head = row.at("heads_for_kv_head").integer()};
    EXPECT_EQ(name(choose_format(mix, place).dtype), row.at("head").string()) << row.dump();
    for (const auto& [part, role] : parts) {
      if (row.find(part) == nullptr) continue;
      std::ostringstream picks;
      place.role = role;
      for (place.layer = 0; place.layer < place.layers; ++place.layer) {
        picks << (place.layer > 0 ? " " : "") << name(choose_format(mix, place).dtype);
      }
      EXPECT_EQ(picks.str(), row.at(part).string()) << mix_name(mix) << ' ' << part;
    }
  }
}

TEST(Mix, ReportsFallbacks) {
  const Mix mix = find_mix("Q4_K_M").value();
  EXPECT_FALSE(choose_format(mix, {.width = 768}).is_fallback());
  EXPECT_TRUE(choose_format(mix, {.width = 896}).is_fallback());
  EXPECT_EQ(choose_format(mix, {.width = 896}).wanted, DType::q4_k);
  EXPECT_EQ(choose_format(mix, {.width = 100}).dtype, DType::f16);
  EXPECT_EQ(choose_format(DType::q4_0, {.role = Role::head, .width = 256}).dtype, DType::q4_0);
  EXPECT_EQ(find_mix("q4_k_l"), std::nullopt);
}

constexpr int width = 512;

/// E[x xᵀ] where each input is 0.8 of the one before it plus noise, and the inputs differ in size.
Values correlated_hessian() {
  Values sizes = normal_values(width, 5);
  for (float& size : sizes) size = std::exp(0.5F * size);
  Values hessian(size_t{width} * width);
  for (int i = 0; i < width; ++i) {
    for (int j = 0; j < width; ++j) {
      hessian[i * width + j] = std::abs(i - j) < 60 ? sizes[i] * sizes[j] * std::pow(0.8F, std::abs(i - j)) : 0;
    }
  }
  return hessian;
}

/// The mean square of the change in the products: the sum over rows of eᵀ H e.
double output_error(const Values& result, const Values& values, const Values& hessian) {
  double sum = 0;
  for (size_t row = 0; row < values.size(); row += width) {
    double errors[width];
    for (int i = 0; i < width; ++i) errors[i] = double{result[row + i]} - values[row + i];
    for (int i = 0; i < width; ++i) {
      const float* line = hessian.data() + ptrdiff_t{i} * width;
      for (int j = std::max(0, i - 60); j < std::min(width, i + 60); ++j) sum += errors[i] * line[j] * errors[j];
    }
  }
  return sum;
}

Values fed_back(DType dtype, const Values& values, const ErrorFeedback& feedback, int workers = 1) {
  ThreadPool threads(workers);
  std::vector<std::byte> bytes(byte_size(dtype, std::ssize(values)));
  feedback.encode(dtype, values, bytes.data(), threads);
  return decoded(dtype, bytes);
}

TEST(ErrorFeedback, LowersTheOutputErrorBeyondImportance) {
  const Values hessian = correlated_hessian();
  Values importance(width);
  for (int i = 0; i < width; ++i) importance[i] = hessian[i * width + i];
  const Values values = normal_values(size_t{19} * width, 6);
  ThreadPool threads(2);
  const ErrorFeedback feedback(hessian, width, threads);
  for (const DType dtype : {DType::q4_0, DType::q4_1, DType::q5_0, DType::q5_1, DType::q4_k, DType::q5_k, DType::q6_k,
                            DType::q2_k, DType::q3_k, DType::iq4_nl, DType::iq4_xs, DType::q8_0}) {
    const Values result = fed_back(dtype, values, feedback);
    // On an endless grid, the ratio would be 1 - 0.8².
    EXPECT_LT(output_error(result, values, hessian),
              0.75 * output_error(rounded(dtype, values, importance), values, hessian))
        << name(dtype);
    EXPECT_TRUE(fed_back(dtype, values, feedback, 3) == result) << name(dtype);
  }
}

TEST(ErrorFeedback, FactorsGiveTheHessianBack) {
  const Values hessian = correlated_hessian();
  ThreadPool threads(2);
  for (const int64_t size : {1, 16, 53}) {
    const HessianFactors factors =
        factor_hessian([&](int64_t j, int64_t i) { return hessian[j * width + i]; }, size, threads);
    const auto f = [&](int64_t j, int64_t i) { return i == j ? 1.0 : factors.bands[j / tile_size][i][j % tile_size]; };
    for (int64_t j = 0; j < size; ++j) {
      for (int64_t i = 0; i <= j; ++i) {
        double sum = 0;
        for (int64_t m = j; m < size; ++m) sum += factors.diagonal[m] * f(m, j) * f(m, i);
        ASSERT_NEAR(sum, hessian[j * width + i], 1e-5) << size << ": " << j << ", " << i;
      }
    }
  }
}

TEST(ErrorFeedback, TheLargerOfTwoColumnsGoesFirstAndTheOtherMakesUpForIt) {
  ThreadPool threads(1);
  const ErrorFeedback feedback(Values{2, NAN, 3, 9}, 2, threads, 0);
  EXPECT_EQ(feedback.importance(), (Values{2, 9 - 3 * 3 / 2.0F}));
}

TEST(ErrorFeedback, ScaledColumnsAreFedBackAsTheScaledHessianAsks) {
  Values hessian = correlated_hessian();
  ThreadPool threads(1);
  ErrorFeedback feedback(hessian, width, threads);
  Values scales = normal_values(width, 7);
  for (float& scale : scales) scale = std::exp(0.3F * scale);
  for (int i = 0; i < width * width; ++i) hessian[i] /= scales[i / width] * scales[i % width];
  const Values values = normal_values(size_t{19} * width, 6);
  const auto error_with = [&](const ErrorFeedback& own) {
    return output_error(fed_back(DType::q4_k, values, own), values, hessian);
  };
  const double unscaled = error_with(feedback);
  feedback.scale_columns(scales);
  EXPECT_LT(error_with(feedback), 0.8 * unscaled);
  EXPECT_LT(error_with(feedback), 1.15 * error_with(ErrorFeedback(hessian, width, threads)));
  EXPECT_ERROR(feedback.scale_columns(Values(width, 0)), "positive");
}

TEST(ErrorFeedback, AHessianOfZerosGivesPlainRounding) {
  ThreadPool threads(1);
  const ErrorFeedback feedback(Values(size_t{256} * 256), 256, threads);
  for (const DType dtype : searched) {
    EXPECT_LT(error(fed_back(dtype, weights(), feedback), rounded(dtype, weights())), 1e-5) << name(dtype);
  }
}

TEST(ErrorFeedback, RefusesBadInput) {
  ThreadPool threads(1);
  EXPECT_ERROR(ErrorFeedback(Values(5), 2, threads), "2 by 2");
  EXPECT_ERROR(ErrorFeedback(Values{1, NAN, NAN, 1}, 2, threads), "not finite");
  EXPECT_ERROR(ErrorFeedback(Values{1, 2, 2, 1}, 2, threads), "not positive definite");
  const ErrorFeedback feedback(Values(size_t{32} * 32, 1), 32, threads);
  EXPECT_ERROR(fed_back(DType::q4_k, weights(), feedback), "32 columns", "q4_k");
  EXPECT_ERROR(fed_back(DType::q4_1, Values(32, NAN), feedback), "cannot be quantized");
}

}  // namespace
}  // namespace treadle::quant
