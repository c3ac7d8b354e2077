// Converting every family. The references are transformers' logits and the files of llama.cpp's converter.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "families/family_case.h"
#include "support/errors.h"
#include "treadle/base/file.h"
#include "treadle/io/gguf.h"
#include "treadle/io/gguf_writer.h"
#include "treadle/io/safetensors.h"
#include "treadle/models/convert.h"
#include "treadle/models/host_copy.h"

namespace treadle::testing {
namespace {

constexpr double tolerance = 0.005;

/// What the error names, for the rows that are not written from a folder.
std::string refusal_of(const std::string& row) {
  std::map<std::string, std::string> fields = {{"gemma3_multimodal", "sliding_window_pattern"},
                                               {"gemma3_pattern", "query_pre_attn_scalar"},
                                               {"lfm2_biases", "conv_bias"},
                                               {"mamba2_limited", "use_bias"},
                                               {"qwen3_moe_sparse", "norm_topk_prob"},
                                               {"smollm3_window", "no_rope_layer_interval"}};
  return fields[row];
}

std::span<const std::byte> bytes_of(const TensorEntry& entry) {
  return {entry.tensor().host_data(), static_cast<size_t>(entry.bytes)};
}

void expect_same_tensors(const TensorFile& ours, const TensorFile& theirs) {
  EXPECT_EQ(ours.tensors().size(), theirs.tensors().size());
  for (const TensorEntry& expected : theirs.tensors()) {
    SCOPED_TRACE(expected.name);
    const TensorEntry* entry = ours.find(expected.name);
    ASSERT_NE(entry, nullptr);
    ASSERT_EQ(entry->shape, expected.shape);
    EXPECT_EQ(entry->format, expected.format);
    if (!expected.name.ends_with("ssm_a")) {
      EXPECT_TRUE(std::ranges::equal(bytes_of(*entry), bytes_of(expected)));
      continue;
    }
    const std::vector<float> values = as_floats(entry->tensor()).read<float>();
    const std::vector<float> reference = as_floats(expected.tensor()).read<float>();
    constexpr float slack = 1e-6f;  // an exponential
    EXPECT_TRUE(
        std::ranges::equal(values, reference, [](float a, float b) { return std::abs(a - b) <= slack * std::abs(b); }));
  }
}

/// Each of their keys, with its type. Ours may add sizes that they leave to be inferred.
void expect_same_metadata(const GgufFile& ours, const GgufFile& theirs) {
  const GgufMetadata written = GgufMetadata::of_file(ours.path());
  const GgufMetadata expected = GgufMetadata::of_file(theirs.path());
  const bool is_granite4 =
      theirs.metadata().find("granite.ssm.state_size") || theirs.metadata().find("granitehybrid.block_count");
  for (const auto& member : expected.encoded()) {
    const std::string& key = member.first;
    if (key == "general.name" || key == "general.size_label" || theirs.metadata().at(key) == 0) continue;
    // For Granite 4 they state a context of their own, the width of experts that are absent, and unused scans.
    const bool is_loose = key.ends_with("context_length") || key.ends_with(".feed_forward_length") ||
                          key.ends_with("shared_feed_forward_length") || key.starts_with("granite.");
    if (is_granite4 && is_loose) continue;
    EXPECT_NE(std::ranges::find(written.encoded(), member), written.encoded().end())
        << key << " must be " << theirs.metadata().at(key).dump();
  }
}

class FamilyGguf : public ::testing::TestWithParam<std::string> {
 protected:
  FamilyCase family{GetParam()};
  const TemporaryFolder folder;
  const std::filesystem::path output = folder.path() / "out.gguf";
};

TEST_P(FamilyGguf, WritesWhatLlamaCppWritesFromAFolderOrRefusesByName) {
  for (const Json& config : {family.saved_config, family.config}) {
    const std::string source = family.load_with(config).name;
    if (const std::string refusal = refusal_of(GetParam()); !refusal.empty()) {
      EXPECT_ERROR(convert_model(source, output), "GGUF", config == family.config ? refusal : "");
      EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
      continue;
    }
    convert_model(source, output);
    EXPECT_LT(family.error(family.load_file(output)), tolerance);
    if (!family.row.at("gguf").boolean()) continue;
    expect_same_tensors(GgufFile(output), GgufFile(family.gguf));
    expect_same_metadata(GgufFile(output), GgufFile(family.gguf));
  }
}

TEST_P(FamilyGguf, CopiesAFileBitForBitAndQuantizesOnlyItsMatrices) {
  if (!family.row.at("gguf").boolean()) return;
  convert_model(family.gguf, output);
  EXPECT_TRUE(read_file(output) == read_file(family.gguf));
  convert_model(family.gguf, output, {.format = DType::q8_0});
  const GgufFile ours(output);
  const GgufFile theirs(family.gguf);
  for (const TensorEntry& entry : theirs.tensors()) {
    const bool is_matrix = entry.format == "bf16" && entry.name.find("per_layer_model_proj") == std::string::npos;
    EXPECT_EQ(ours.find(entry.name)->format, !is_matrix                     ? entry.format
                                             : entry.shape.back() % 32 == 0 ? "q8_0"
                                                                            : "f16")
        << entry.name;
  }
  EXPECT_NO_THROW(family.load_file(output));
}

/// TREADLE_SAVED keeps the folders, for tests/fixtures/families/check_folders.py.
TEST_P(FamilyGguf, BecomesAFolderAndTheSameTensorsAgain) {
  if (!family.row.at("gguf").boolean()) return;
  const char* kept = std::getenv("TREADLE_SAVED");
  const std::filesystem::path back = (kept != nullptr ? kept : folder.path()) / GetParam();
  convert_model(family.gguf, back, {.replace = true});
  EXPECT_LT(family.error(family.load_file(back)), tolerance);
  convert_model(back, output);
  expect_same_tensors(GgufFile(output), GgufFile(family.gguf));
}

TEST_P(FamilyGguf, PassesThroughAprBitForBit) {
  const std::string source = family.load().name;
  const std::filesystem::path apr = folder.path() / "model.apr";
  const bool has_mxfp4 = family.config.find("quantization_config") != nullptr;
  if (has_mxfp4) {
    EXPECT_ERROR(convert_model(source, apr), "mxfp4", "--quantize");
    EXPECT_ERROR(convert_model(family.gguf, apr), "mxfp4", "--quantize");
  }
  convert_model(source, apr, {.format = has_mxfp4 ? std::optional(DType::bf16) : std::nullopt});
  EXPECT_LT(family.error(family.load_file(apr)), tolerance);
  convert_model(has_mxfp4 ? source : apr.string(), folder.path() / "back");
  if (family.config.find("text_config") == nullptr) {
    expect_same_tensors(SafetensorsFile(folder.path() / "back"), SafetensorsFile(source));
  }
  if (has_mxfp4 || !family.row.at("gguf").boolean()) return;
  convert_model(family.gguf, apr);
  EXPECT_LT(family.error(family.load_file(apr)), tolerance);
  convert_model(apr, output);
  expect_same_tensors(GgufFile(output), GgufFile(family.gguf));
  EXPECT_EQ(GgufMetadata::of_file(output).encoded(), GgufMetadata::of_file(family.gguf).encoded());
}

INSTANTIATE_TEST_SUITE_P(, FamilyGguf, ::testing::ValuesIn(FamilyCase::names()),
                         [](const auto& row) { return row.param; });

TEST(GgufExport, Mxfp4ExpertsReturnToTheBlocksOfTheirCheckpoint) {
  FamilyCase family("gpt_oss");
  const TemporaryFolder folder;
  convert_model(family.folder / "mxfp4/model.gguf", folder.path() / "back");
  expect_same_tensors(SafetensorsFile(folder.path() / "back"), SafetensorsFile(family.folder / "mxfp4"));
  EXPECT_LT(family.error(family.load_file(folder.path() / "back")), 0.05) << "with activations of 8 bits";
}

TEST(GgufExport, SaysWhereLlamaCppWillIgnoreAWindow) {
  const auto warns = [](const char* name, int window) {
    FamilyCase family(name);
    const TemporaryFolder folder;
    std::string notes;
    convert_model(family.load(Json::Object{{"sliding_window", window}}).name, folder.path() / "out.gguf",
                  {.reporter = {.on_note = [&](std::string_view note) { notes += note; }}});
    return notes.find("ignores this family's window") != std::string::npos;
  };
  EXPECT_TRUE(warns("mistral", 127));
  EXPECT_TRUE(warns("phi3", 8));
  EXPECT_FALSE(warns("mistral", 128)) << "which is its whole context";
  EXPECT_FALSE(warns("gemma2", 8));
}

TEST(GgufExport, KeepsEachScalingOfRope) {
  FamilyCase family("llama");
  const TemporaryFolder folder;
  for (const char* scaling : {R"({"rope_type": "linear", "factor": 4})",
                              R"({"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 32})",
                              R"({"rope_type": "llama3", "factor": 8, "original_max_position_embeddings": 8192,
                                  "low_freq_factor": 1, "high_freq_factor": 4})"}) {
    const LoadedModel model =
        family.load(Json::Object{{"rope_theta", 1e5}, {"rope_scaling", Json::parse(scaling, "scaling")}});
    family.expected = prompt_logits(model, {family.tokens})[0];
    convert_model(model.name, folder.path() / "out.gguf");
    convert_model(folder.path() / "out.gguf", folder.path() / "back", {.replace = true});
    for (const char* name : {"out.gguf", "back"}) {
      EXPECT_LT(family.error(family.load_file(folder.path() / name)), 1e-4) << scaling << name;
    }
    EXPECT_GT(family.error(family.load(Json::Object{{"rope_theta", 1e5}})), 1e-3) << scaling;
  }
}

}  // namespace
}  // namespace treadle::testing
