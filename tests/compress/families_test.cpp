// Calibrating every family. The reference is the unquantized file's logits.
#include "treadle/compress/compress.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "families/family_case.h"
#include "treadle/io/gguf.h"
#include "treadle/io/gguf_writer.h"
#include "treadle/models/host_copy.h"

namespace treadle::testing {
namespace {

constexpr char first_letter = '0';  // the spelling of token 0
constexpr int vocabulary = 64;

/// The row's file, with a token for each letter. As in a trained model, a few channels are much larger than the others.
void write_source(const FamilyCase& family, const std::filesystem::path& path) {
  GgufMetadata metadata = GgufMetadata::of_file(family.gguf);
  metadata.erase_starting_with("tokenizer.");
  Json::Array letters;
  for (int id = 0; id < vocabulary; ++id) letters.emplace_back(std::string(1, static_cast<char>(first_letter + id)));
  metadata.set("tokenizer.ggml.model", "t5");
  metadata.set("tokenizer.ggml.unknown_token_id", 0);
  metadata.set("tokenizer.ggml.tokens", letters);
  metadata.set("tokenizer.ggml.scores", Json::Array(vocabulary, -1.5));
  Json::Array kinds(vocabulary, 1);
  kinds[0] = 2;  // unknown
  metadata.set("tokenizer.ggml.token_type", kinds);
  for (const char* key : {"tokenizer.ggml.add_space_prefix", "tokenizer.ggml.add_eos_token"}) metadata.set(key, false);
  std::vector<OutgoingTensor> tensors;
  const GgufFile original(family.gguf);
  for (const TensorEntry& entry : original.tensors()) {
    Tensor data = entry.tensor();
    if (entry.name.ends_with("attn_norm.weight") || entry.name.ends_with("ffn_norm.weight")) {
      std::vector<float> values = data.read<float>();
      for (size_t i = 0; i < values.size(); ++i) values[i] *= i % 8 == 3 ? 2 : 0.25F;
      data = as_floats(data);
      data.write(values);
    }
    tensors.push_back({.name = entry.name, .spec = {entry.shape, data.dtype()}, .fetch = [data] { return data; }});
  }
  AtomicFile file(path);
  write_gguf(file, metadata, tensors);
  file.commit();
}

class FamilyCompress : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    write_source(family, source);
    std::mt19937 random(1);
    std::string letters;
    for (int i = 0; i < 1500; ++i) letters += static_cast<char>(first_letter + random() % vocabulary);
    write_file(text, letters);
    for (Tokens& prompt : prompts) std::ranges::generate(prompt, [&] { return random() % vocabulary; });
    expected = prompt_logits(family.load_file(source), prompts);
  }

  /// The median over positions of the logits' relative error, which a changed choice of experts does not move.
  double error_with(CompressOptions options) {
    options.convert.threads = 1;
    options.convert.reporter.on_note = [this](std::string_view note) { notes += std::string(note) + "\n"; };
    compress_model(source, output, options);
    const auto logits = prompt_logits(family.load_file(output), prompts);
    std::vector<double> errors;
    for (size_t prompt = 0; prompt < prompts.size(); ++prompt) {
      for (size_t first = 0; first < logits[prompt].size(); first += vocabulary) {
        double missed = 0;
        double whole = 0;
        for (size_t i = first; i < first + vocabulary; ++i) {
          missed += std::pow(logits[prompt][i] - expected[prompt][i], 2);
          whole += std::pow(expected[prompt][i], 2);
        }
        errors.push_back(std::sqrt(missed / whole));
      }
    }
    std::ranges::sort(errors);
    return errors[errors.size() / 2];
  }

  FamilyCase family{GetParam()};
  const TemporaryFolder folder;
  const std::filesystem::path source = folder.path() / "source.gguf";
  const std::filesystem::path output = folder.path() / "out.gguf";
  const std::filesystem::path text = folder.path() / "text.txt";
  std::vector<Tokens> prompts{6, Tokens(24)};
  std::vector<std::vector<float>> expected;
  std::string notes;
};

TEST_P(FamilyCompress, CalibrationBringsTheLogitsCloser) {
  const double plain = error_with({.convert = {.format = DType::q4_0}});
  EXPECT_LT(error_with({.convert = {.format = DType::q4_0}, .calibration = text}), 0.95 * plain);
  EXPECT_EQ(notes.find("without calibration"), std::string::npos) << notes;
}

// At eight bits, a scale that no neighbour undid would stand far above the rounding.
TEST_P(FamilyCompress, FoldedScalesLeaveTheModelAsItWas) {
  const double plain = error_with({.convert = {.format = DType::q8_0}});
  EXPECT_LT(error_with({.convert = {.format = DType::q8_0}, .calibration = text}), plain);
  if (GgufFile(source).find("blk.0.attn_norm.weight") == nullptr) return;  // no norm comes before its attention
  const auto norm_in = [](const std::filesystem::path& path) {
    return GgufFile(path).find("blk.0.attn_norm.weight")->tensor().read<float>();
  };
  EXPECT_NE(norm_in(output), norm_in(source));
}

TEST_P(FamilyCompress, ATargetSizeIsMetWithLessErrorThanOneFormatHas) {
  const double uniform = error_with({.convert = {.format = DType::q5_1}});
  const uint64_t size = std::filesystem::file_size(output);
  EXPECT_LT(error_with({.calibration = text, .target_size = size}), uniform);
  EXPECT_LE(std::filesystem::file_size(output), size);
  EXPECT_GT(std::filesystem::file_size(output), size * 0.98);
}

std::vector<std::string> rows_with_gguf() {
  std::vector<std::string> rows = FamilyCase::names();
  std::erase_if(rows, [](const std::string& row) { return !exists(fixture("families") / row / "model.gguf"); });
  return rows;
}

INSTANTIATE_TEST_SUITE_P(, FamilyCompress, ::testing::ValuesIn(rows_with_gguf()),
                         [](const auto& row) { return row.param; });

class ExpertsCompress : public FamilyCompress {};

TEST_P(ExpertsCompress, ThoseThatNoTokenReachedGetPlainRoundingAndANote) {
  const double plain = error_with({.convert = {.format = DType::q4_0}});
  // One token takes two of four experts in each of two layers.
  EXPECT_LT(error_with({.convert = {.format = DType::q4_0}, .calibration = text, .calibration_tokens = 1}),
            1.3 * plain);
  EXPECT_NE(notes.find("No token reached 4 experts ("), std::string::npos) << notes;
}

INSTANTIATE_TEST_SUITE_P(, ExpertsCompress, ::testing::Values("mixtral"));

}  // namespace
}  // namespace treadle::testing
