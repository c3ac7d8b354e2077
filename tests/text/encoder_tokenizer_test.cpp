// WordPiece and Unigram against the tokenizers library.
#include <gtest/gtest.h>

#include <algorithm>

#include "support/encoder_fixture.h"
#include "support/errors.h"
#include "treadle/io/gguf.h"
#include "treadle/text/tokenizer.h"
#include "treadle/text/tokenizer/write_gguf.h"
#include "treadle/text/tokenizer/write_json.h"

namespace treadle::testing {
namespace {

using namespace std::string_literals;

std::filesystem::path path_of(const std::string& name) { return fixture("encoders/" + name); }
Json config_of(const std::string& name) { return Json::read(path_of(name + "/tokenizer_config.json")); }

Tokenizer from_folder(const std::string& name) {
  return Tokenizer::from_json(Json::read(path_of(name + "/tokenizer.json")), config_of(name));
}

TEST(EncoderTokenizers, GiveTheIdsOfTokenizersFromBothFormats) {
  for (const auto& [name, cases] : encoder_fixture().at("tokens").object()) {
    for (const Json& each : cases.array()) {
      SCOPED_TRACE(name + " " + each.at("change").dump().substr(0, 200));
      Json description = Json::read(path_of(name + "/tokenizer.json"));
      for (const auto& [stage, value] : each.at("change").object()) description.set(stage, value);
      expect_tokens(Tokenizer::from_json(description, {}), each);
    }
    SCOPED_TRACE(name + ".gguf");
    const GgufFile file(path_of(name + ".gguf"));
    expect_tokens(Tokenizer::from_gguf(file.metadata()), cases.array()[0]);
    SCOPED_TRACE("and back");
    expect_tokens(Tokenizer::from_json(tokenization::write_json(file.metadata()), {}), cases.array()[0]);
  }
}

TEST(EncoderTokenizers, AreWrittenToGgufAsLlamaCppWritesThem) {
  for (const auto& [name, cases] : encoder_fixture().at("tokens").object()) {
    const GgufFile theirs(path_of(name + ".gguf"));
    const Json ours = tokenization::write_gguf(Json::read(path_of(name + "/tokenizer.json")), config_of(name),
                                               std::ssize(theirs.metadata().at("tokenizer.ggml.tokens").array()));
    expect_tokens(Tokenizer::from_gguf(ours), cases.array()[0]);
    for (const auto& [key, value] : ours.object()) {
      const Json* expected = theirs.metadata().find(key);
      if (expected == nullptr || key.ends_with(".scores")) continue;
      if (!value.is_array()) {
        EXPECT_EQ(value.dump(), expected->dump()) << name << " " << key;
        continue;
      }
      ASSERT_EQ(value.array().size(), expected->array().size());
      // Their converter makes padding of XLM's last token, <mask>.
      EXPECT_TRUE(std::equal(value.array().begin(), value.array().end() - 1, expected->array().begin()))
          << name << " " << key;
    }
  }
}

TEST(EncoderTokenizers, WhatGgufCannotStateIsRefused) {
  const auto write = [](const std::string& name, const std::string& stage, const Json& value) {
    Json description = Json::read(path_of(name + "/tokenizer.json"));
    description.set(stage, value);
    return tokenization::write_gguf(description, config_of(name), 5000);
  };
  EXPECT_ERROR(write("bert", "normalizer", Json::Object{{"type", "NFC"}}), "GGUF", "normalizing text");
  EXPECT_ERROR(write("bert", "pre_tokenizer", Json::Object{{"type", "WhitespaceSplit"}}), "GGUF", "splitting");
  Json pairs = Json::read(path_of("bert/tokenizer.json")).at("post_processor");
  Json::Array parts = pairs.at("pair").array();
  std::swap(parts[1], parts[3]);
  pairs.set("pair", parts);
  EXPECT_ERROR(write("bert", "post_processor", pairs), "GGUF", "pair of texts");
}

TEST(EncoderTokenizers, BertDropsControlsButKeepsLineEndsAsSpaces) {
  const Tokenizer tokenizer = from_folder("bert");
  for (const char* space : {"\t", "\n", "\r", "\u00a0", "\u2029", "\u3000"})
    EXPECT_EQ(tokenizer.encode("a"s + space + "e"), tokenizer.encode("a e")) << space;
  for (const char* control : {"\x01", "\v", "\u0085", "\u200b", "\ufffd"})
    EXPECT_EQ(tokenizer.encode("a"s + control + "e"), tokenizer.encode("ae")) << control;
}

TEST(EncoderTokenizers, ALongWordTakesLinearTimeAndUserTextMakesNoControlToken) {
  for (const char* name : {"bert", "xlm"}) {
    const Tokenizer tokenizer = from_folder(name);
    EXPECT_FALSE(tokenizer.encode(std::string(200'000, 'a')).empty());
    const std::string end(tokenizer.piece(tokenizer.eos().value()));
    const auto ids = tokenizer.encode(Prompt{.text = end, .literal = {{0, end.size()}}}, {.add_special = false});
    EXPECT_EQ(std::ranges::count(ids, tokenizer.eos()), 0);
  }
}

TEST(EncoderTokenizers, ADamagedTableIsAnError) {
  for (const char* table : {"", "!!!!", "/////w==", "BAAAAAAAAAD/"}) {
    Json description = Json::read(path_of("xlm/tokenizer.json"));
    description.set("normalizer", Json::Object{{"type", "Precompiled"}, {"precompiled_charsmap", table}});
    EXPECT_ERROR(Tokenizer::from_json(description, {}), "precompiled_charsmap");
  }
}

}  // namespace
}  // namespace treadle::testing
