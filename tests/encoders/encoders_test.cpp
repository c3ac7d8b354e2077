// Tiny random encoders against tokenizers, transformers and sentence-transformers.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "support/encoders.h"
#include "support/errors.h"
#include "treadle/models/convert.h"

namespace treadle::testing {
namespace {

namespace fs = std::filesystem;

constexpr double tolerance = 1e-4;

std::string path_of(const std::string& name) { return fixture("encoders/" + name); }

Engine load(const std::string& path, LoadOptions options = {}) {
  options.device.device = "cpu";
  return Engine(load_model(path, options));
}

const TextConfig& text_of(const Engine& engine) { return *engine.model().text; }
std::vector<std::string> labels_of(const Engine& engine) { return text_of(engine).encoder->labels; }

/// A copy of a fixture that a test may edit.
struct Copy {
  explicit Copy(const std::string& name) { fs::copy(path_of(name), folder.path(), fs::copy_options::recursive); }

  Copy& edit(const std::string& file, std::string_view members) {
    Json contents = fs::exists(folder.path() / file) ? Json::read(folder.path() / file) : Json();
    for (const Json changes = Json::parse(members, "test"); const auto& [key, value] : changes.object())
      contents.set(key, value);
    folder.write(file, contents.dump());
    return *this;
  }

  Engine load() const { return testing::load(folder.path()); }

  TemporaryFolder folder;
};

Rows outputs(Engine encoder) {
  if (labels_of(encoder).empty()) return encoder.embed(encoder_sentences()).vectors;
  if (labels_of(encoder).size() > 1) return encoder.classify(encoder_sentences()).vectors;
  return {rank_sentences(encoder).scores};
}

class EachEncoder : public ::testing::TestWithParam<std::string> {
 protected:
  double error(Engine encoder) const { return worst_row_error(outputs(std::move(encoder)), GetParam()); }
};

INSTANTIATE_TEST_SUITE_P(, EachEncoder, ::testing::Values("bert", "bert_ranker", "xlm", "xlm_labeller"),
                         [](const auto& row) { return row.param; });

TEST_P(EachEncoder, AgreesFromSafetensorsAndNotesNothing) {
  std::string notes;
  const auto cpu = open_device({.device = "cpu"}).backend;
  const Reporter reporter = {.on_note = [&](std::string_view note) { notes += note; }};
  EXPECT_LT(error(load(path_of(GetParam()), {.backend = cpu, .reporter = reporter})), tolerance);
  EXPECT_EQ(notes, "");
  EXPECT_GT(error(Copy(GetParam()).edit("config.json", R"({"num_attention_heads": 2})").load()), 10 * tolerance);
  EXPECT_GT(error(Copy(GetParam()).edit("config.json", R"({"layer_norm_eps": 1e-12})").load()), tolerance);
}

TEST_P(EachEncoder, AgreesFromGguf) {
  if (GetParam() == "bert_ranker") {
    EXPECT_ERROR(load(path_of("bert_ranker.gguf")), "drops BERT's pooler");
  } else {
    EXPECT_LT(error(load(path_of(GetParam() + ".gguf"))), tolerance);
  }
}

/// TREADLE_SAVED keeps the folders that are made from GGUF, for tests/fixtures/families/check_folders.py.
TEST_P(EachEncoder, AgreesAfterEachConversion) {
  const TemporaryFolder folder;
  const char* kept = std::getenv("TREADLE_SAVED");
  const fs::path back = (kept != nullptr ? kept : folder.path()) / GetParam();
  const Json* tokens = encoder_fixture().at("tokens").find(GetParam());
  const std::vector<std::string> labels = labels_of(load(path_of(GetParam())));
  fs::path source = path_of(GetParam());
  for (const fs::path& output :
       {folder.path() / "a.apr", folder.path() / "f32", folder.path() / "a.gguf", folder.path() / "b.apr", back}) {
    SCOPED_TRACE(output);
    convert_model(source, output,
                  {.format = output.filename() == "f32" ? std::optional(DType::f32) : std::nullopt, .replace = true});
    EXPECT_LT(error(load(output)), tolerance);
    EXPECT_EQ(labels_of(load(output)), labels);
    if (tokens != nullptr) expect_tokens(*text_of(load(output)).tokenizer, tokens->array()[0]);
    source = output;
  }
}

TEST(EncoderConversion, KeepsTheSettingsThatGgufHasNoKeysForOrRefuses) {
  Copy copy("bert");
  copy.folder.write("modules.json", R"([{"type": "models.Pooling", "path": "1_Pooling"}])");
  copy.edit("sentence_bert_config.json", R"({"max_seq_length": 150})")
      .edit("config_sentence_transformers.json", R"({"prompts": {"a": "the "}, "default_prompt_name": "a"})");
  const TemporaryFolder folder;
  convert_model(copy.folder.path(), folder.path() / "a.gguf");
  convert_model(folder.path() / "a.gguf", folder.path() / "back");
  for (const char* name : {"a.gguf", "back"}) {
    EXPECT_EQ(outputs(load(folder.path() / name)), outputs(copy.load())) << name;
    EXPECT_EQ(load(folder.path() / name).model().context, 150);
  }
  copy.edit("1_Pooling/config.json", R"({"pooling_mode": "max"})");
  EXPECT_ERROR(convert_model(copy.folder.path(), folder.path() / "a.gguf"), "pooling", "folder");
}

TEST_P(EachEncoder, StaysCloseWhenQuantized) {
  EXPECT_LT(error(load(path_of(GetParam()), {.quantize = DType::q8_0})), 0.05);
}

TEST_P(EachEncoder, AgreesOnCuda) {
  std::shared_ptr<Backend> backend;
  try {
    backend = open_device({.device = "cuda"}).backend;
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const double found = error(load(path_of(GetParam()), {.backend = backend}));
  RecordProperty("error", std::to_string(found));
  EXPECT_LT(found, 0.02);
}

TEST(Encoder, ATextGivesTheSameBitsAloneAndAmongOthers) {
  Engine encoder = load(path_of("bert"), {.device = {.threads = 2}});
  Engine alone = load(path_of("bert"), {.device = {.threads = 1}});
  std::vector<std::string> texts(200, "a");  // more than one step has pages for
  for (int round = 0; round < 4; ++round)
    texts.insert(texts.end(), encoder_sentences().begin(), encoder_sentences().end());
  const Encoded all = encoder.embed(texts);
  for (size_t i = 199; i < texts.size(); ++i) EXPECT_EQ(all.vectors[i], alone.embed({&texts[i], 1}).vectors[0]) << i;
  const std::vector<std::vector<TokenId>> ids = {text_of(encoder).tokenizer->encode(texts.back())};
  EXPECT_EQ(encoder.embed(ids).vectors[0], all.vectors.back());
  EXPECT_EQ(encoder.embed(ids).tokens, std::ssize(ids[0]));
}

TEST(Encoder, AReplayedProgramKeepsNothingOfTheTextBefore) {
  Engine used = load(path_of("bert_ranker"));
  const std::vector<std::string> short_document = {"a"};
  const std::vector<std::string> long_document = {"a a a"};
  const Ranking first = used.rerank("a a a", short_document);
  const Ranking second = used.rerank("a", long_document);
  ASSERT_EQ(first.tokens, second.tokens);
  EXPECT_NE(second.scores, first.scores);
  EXPECT_EQ(second.scores, load(path_of("bert_ranker")).rerank("a", long_document).scores);
}

TEST(Encoder, PoolsInEveryWayFromBothSpellings) {
  Copy copy("bert");
  copy.folder.write("modules.json",
                    R"([{"type": "a.Transformer", "path": ""}, {"type": "a.Pooling", "path": "pool"}])");
  copy.edit("pool/config.json", R"({"pooling_mode_cls_token": true, "pooling_mode_max_tokens": true,
      "pooling_mode_mean_tokens": true, "pooling_mode_mean_sqrt_len_tokens": true,
      "pooling_mode_weightedmean_tokens": true, "pooling_mode_lasttoken": true})");
  EXPECT_LT(worst_row_error(outputs(copy.load()), "all_poolings"), tolerance);
  EXPECT_EQ(text_of(copy.load()).encoder->dimensions(), 6 * 32);
  copy.edit("pool/config.json", R"({"pooling_mode": ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean",
      "lasttoken"], "pooling_mode_cls_token": false})");
  EXPECT_LT(worst_row_error(outputs(copy.load()), "all_poolings"), tolerance);
}

TEST(Encoder, ObeysTheDefaultPromptAndLowerCase) {
  Copy copy("xlm");
  copy.edit("config_sentence_transformers.json", R"({"prompts": {"q": "How "}, "default_prompt_name": "q"})");
  copy.edit("sentence_bert_config.json", R"({"do_lower_case": true})");
  using Texts = std::vector<std::string>;
  EXPECT_EQ(copy.load().embed(Texts{"MANY"}).vectors, load(path_of("xlm")).embed(Texts{"how many"}).vectors);
}

TEST(Encoder, ALongTextIsAnErrorUnlessItMayBeCut) {
  Engine encoder = Copy("bert").edit("sentence_bert_config.json", R"({"max_seq_length": 6})").load();
  const std::vector<std::string> texts = {"a a a a", "a a a a a"};
  EXPECT_ERROR(encoder.embed(texts), "Text 2 has 7 tokens", "is 6");
  const Encoded cut = encoder.embed(texts, {.truncate = true});
  EXPECT_EQ(cut.vectors[0], cut.vectors[1]);
  EXPECT_EQ(load(path_of("xlm")).model().context, 198);
}

TEST(Encoder, RanksTheBestFirstAndNamesItsLabels) {
  Engine ranker = load(path_of("bert_ranker"));
  const Ranking ranking = rank_sentences(ranker);
  EXPECT_TRUE(std::ranges::is_sorted(ranking.order, std::greater(), [&](size_t i) { return ranking.scores.at(i); }));
  EXPECT_EQ(ranking.order.size(), 3U);
  for (const char* name : {"xlm_labeller", "xlm_labeller.gguf"})
    EXPECT_EQ(labels_of(load(path_of(name))), (std::vector<std::string>{"sad", "calm", "glad"}));
}

TEST(Encoder, RefusesWhatItCannotDo) {
  EXPECT_ERROR(load(path_of("bert")).rerank("a", {}), "cannot rerank");
  EXPECT_ERROR(load(path_of("bert")).classify({}), "no classification head");
  EXPECT_ERROR(load(path_of("bert_ranker")).embed(encoder_sentences()), "does not embed");
  EXPECT_ERROR(load(path_of("bert")).embed(std::vector<std::vector<TokenId>>{{1, 9999}}), "token id 9999");
  EXPECT_ERROR(load(path_of("bert")).embed(std::vector<std::string>{"\xFF"}), "UTF-8");
  EXPECT_ERROR(load(fixture("models/chat")).embed(encoder_sentences()), "is no encoder");
  EXPECT_TRUE(is_encoder(path_of("xlm.gguf")));
  for (const std::string key : {"is_decoder", "position_embedding_type"})
    EXPECT_ERROR(Copy("bert").edit("config.json", "{\"" + key + "\": true}").load(), key);
  EXPECT_ERROR(Copy("bert").edit("config.json", R"({"architectures": ["BertForSequenceClassification"]})").load(),
               "classifier");
  Copy dense("bert");
  dense.folder.write("modules.json", R"([{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}])");
  EXPECT_ERROR(dense.load(), "models.Dense");
}

}  // namespace
}  // namespace treadle::testing
