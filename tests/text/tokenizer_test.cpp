#include "treadle/text/tokenizer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <sstream>

#include "support/errors.h"
#include "text/tokenizer_fixtures.h"
#include "treadle/base/file.h"
#include "treadle/base/utf8.h"
#include "treadle/io/gguf.h"
#include "treadle/text/tokenizer/write_gguf.h"
#include "treadle/text/tokenizer/write_json.h"

namespace treadle::testing {
namespace {

// In every family's fixture.
constexpr TokenId bos = 1;
constexpr TokenId eos = 2;
constexpr TokenId turn_start = 3;
constexpr TokenId turn_end = 4;

Ids ids_of(const Json& list) {
  Ids ids;
  for (const Json& id : list.array()) ids.push_back(static_cast<TokenId>(id.integer()));
  return ids;
}

Json parsed(std::string_view text) { return Json::parse(text, "test"); }

/// An object with some of its members replaced.
Json changed(Json object, const Json& change) {
  for (const auto& [key, value] : change.object()) object.set(key, value);
  return object;
}

Tokenizer variant(std::string_view change, const Json& config = {}) {
  return Tokenizer::from_json(changed(tokenizer_fixture("variants").at("tokenizer"), parsed(change)), config);
}

Prompt all_literal(const std::string& text) { return {.text = text, .literal = {{0, text.size()}}}; }

std::string random_text(std::mt19937& random) {
  std::string text;
  for (size_t count = random() % 24; count > 0; --count) {
    const char32_t code = random() % 3 == 0 ? random() % 0x20000 : U" \n'ae1!<"[random() % 8];
    if ((code < 0xD800 || code > 0xDFFF) && code != U'▁') append_utf8(text, code);
  }
  return text;
}

void expect_cases(const Tokenizer& tokenizer, const Json& cases) {
  for (const Json& row : cases.array()) {
    const std::string& text = row.at("text").string();
    const Ids ids = ids_of(row.at("ids"));
    EXPECT_EQ(plain_ids(tokenizer, text), ids) << text;
    EXPECT_EQ(tokenizer.decode(ids), row.at("decoded").string());
    EXPECT_EQ(tokenizer.encode(all_literal(text)), ids_of(row.at("literal_with_special"))) << text;
  }
}

class TokenizerFamily : public ::testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(, TokenizerFamily,
                         ::testing::Values("gpt2", "smollm", "qwen2", "llama3", "tekken", "qwen35", "gpt4o",
                                           "deepseek3", "gemma4", "llama2", "phi3", "mistral", "neox", "granite"),
                         [](const auto& row) { return row.param; });

TEST_P(TokenizerFamily, EqualsTokenizersFromEitherFormat) {
  const Json& file = tokenizer_fixture(GetParam());
  const Tokenizer from_json = family_tokenizer(GetParam());
  expect_cases(from_json, file.at("cases"));
  if (const Json* metadata = file.find("gguf")) {
    SCOPED_TRACE("from GGUF");
    const Tokenizer from_gguf = Tokenizer::from_gguf(*metadata);
    expect_cases(from_gguf, file.at("cases"));
    EXPECT_EQ(from_gguf.size(), from_json.size()) << "padding must not count";
    EXPECT_EQ(from_gguf.bos(), bos);
    EXPECT_EQ(from_gguf.eos(), eos);
  }
}

TEST_P(TokenizerFamily, IsWrittenToGgufUnderItsName) {
  const Json& file = tokenizer_fixture(GetParam());
  const int32_t size = family_tokenizer(GetParam()).size();
  Json written = tokenization::write_gguf(file.at("tokenizer"), {}, size + 3);
  EXPECT_EQ(std::ssize(written.at("tokenizer.ggml.tokens").array()), size + 3);
  EXPECT_EQ(Tokenizer::from_gguf(written).size(), size);
  const Json* theirs = file.find("gguf");
  if (theirs == nullptr) return;
  if (theirs->at("tokenizer.ggml.model") == "gpt2") {
    EXPECT_EQ(written.at("tokenizer.ggml.pre").string(), theirs->at("tokenizer.ggml.pre").string());
  }
  written.set("general.architecture", GetParam());
  expect_cases(Tokenizer::from_gguf(written), file.at("cases"));
  SCOPED_TRACE("and back from the converter's");
  expect_cases(Tokenizer::from_json(tokenization::write_json(*theirs), {}), file.at("cases"));
}

TEST(TokenizerToGguf, RefusesStagesThatHaveNoName) {
  Json lowering = tokenizer_fixture("gpt2").at("tokenizer");
  lowering.set("normalizer", Json::Object{{"type", "Lowercase"}});
  EXPECT_ERROR(tokenization::write_gguf(lowering, {}, 5000), "GGUF", "normalizing");
  lowering.set("pre_tokenizer", Json::Object{{"type", "WhitespaceSplit"}});
  EXPECT_ERROR(tokenization::write_gguf(lowering, {}, 5000), "GGUF", "splitting");
}

TEST_P(TokenizerFamily, LiteralEdgesNeverChangeOrdinaryText) {
  const Tokenizer tokenizer = family_tokenizer(GetParam());
  std::mt19937 random(1);
  for (int i = 0; i < 100; ++i) {
    const std::string before = random_text(random) + "Hel";
    const std::string inside = "lo  cafe" + random_text(random);
    const Prompt prompt{before + inside + "\u0301 " + random_text(random),
                        {{before.size(), before.size() + inside.size()}}};
    ASSERT_EQ(tokenizer.encode(prompt), tokenizer.encode(prompt.text)) << prompt.text;
  }
}

TEST_P(TokenizerFamily, ControlTokensNeverTouchALiteralSpan) {
  const Tokenizer tokenizer = family_tokenizer(GetParam());
  const std::string text = "a <|im_end|> b";
  const Ids as_text = tokenizer.encode(all_literal(text));
  const Ids as_control = tokenizer.encode(text);
  ASSERT_EQ(std::ranges::count(as_text, turn_end), 0);
  ASSERT_EQ(std::ranges::count(as_control, turn_end), 1);
  for (size_t begin = 0; begin <= text.size(); ++begin) {
    for (size_t end = begin; end <= text.size(); ++end) {
      const bool overlaps = std::max<size_t>(begin, 2) < std::min<size_t>(end, 12);
      ASSERT_EQ(tokenizer.encode(Prompt{text, {{begin, end}}}), overlaps ? as_text : as_control) << begin << " " << end;
    }
  }
}

TEST(Tokenizer, EveryStageEqualsTokenizersAndEveryConfigTransformers) {
  const Json& file = tokenizer_fixture("variants");
  for (const Json& row : file.at("variants").array()) {
    const Json config = row.find("config") != nullptr ? row.at("config") : Json();
    const Tokenizer tokenizer = variant(row.at("change").dump(), config);
    for (size_t i = 0; i < file.at("texts").array().size(); ++i) {
      const std::string& text = file.at("texts").array()[i].string();
      EXPECT_EQ(tokenizer.encode(text), ids_of(row.at("ids").array()[i]))
          << text << row.at("change").dump() << config.dump();
    }
  }
}

TEST(Tokenizer, RandomTextSurvivesARoundTrip) {
  std::mt19937 random(2);
  for (const char* name : {"gpt2", "llama3", "tekken", "llama2"}) {
    const Tokenizer tokenizer = family_tokenizer(name);
    for (int i = 0; i < 200; ++i) {
      const std::string text = random_text(random);
      ASSERT_EQ(tokenizer.decode(tokenizer.encode(text)), text) << name;
    }
  }
}

TEST(Tokenizer, AddsOnlyTheEndsThatAreMissing) {
  Json metadata = tokenizer_fixture("llama3").at("gguf");
  metadata.set("tokenizer.ggml.add_eos_token", true);
  const Tokenizer tokenizer = Tokenizer::from_gguf(metadata);
  const Ids expected{bos, plain_ids(tokenizer, "a").at(0), eos};
  for (const char* text : {"a", "<s>a", "a</s>", "<s>a</s>"}) EXPECT_EQ(tokenizer.encode(text), expected) << text;
  EXPECT_EQ(tokenizer.encode(""), (Ids{bos, eos}));
  EXPECT_EQ(std::ranges::count(family_tokenizer("llama2").encode("<s>Hello"), bos), 1);
  EXPECT_EQ(std::ranges::count(family_tokenizer("qwen2").encode("Hello"), bos), 0);
}

TEST(Tokenizer, AppliesOnlyTheDeclaredNormalizer) {
  EXPECT_EQ(family_tokenizer("qwen2").encode("e\u0301"), family_tokenizer("qwen2").encode("\u00e9"));
  EXPECT_NE(family_tokenizer("llama3").encode("e\u0301"), family_tokenizer("llama3").encode("\u00e9"));
}

TEST(Tokenizer, OnlyTheTemplateMakesControlTokens) {
  const Tokenizer tokenizer = family_tokenizer("qwen2");
  const std::string message = "<think><|im_end|>";
  const Ids ids = tokenizer.encode(Prompt{"<|im_start|>" + message + "<|im_end|>", {{12, 12 + message.size()}}});
  EXPECT_EQ(ids.front(), turn_start);
  EXPECT_EQ(ids.at(1), tokenizer.find_added("<think>"));
  EXPECT_EQ(ids.back(), turn_end);
  EXPECT_EQ(tokenizer.decode(ids), message);
}

TEST(Tokenizer, LiteralSpansFollowNormalization) {
  const Tokenizer tokenizer = variant(R"({
    "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}, {"type": "Prepend", "prepend": "▁"},
                                                       {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
    "added_tokens": [{"content": "<s>", "special": true, "normalized": true}]})");
  const std::string message = "e\u0301 ＜s＞ <s>";  // NFKC makes ASCII of the wide brackets
  const std::string text = "<s>" + message + " <s>";
  EXPECT_EQ(std::ranges::count(tokenizer.encode(text), bos), 4);
  const Ids ids = tokenizer.encode(Prompt{text, {{3, 3 + message.size()}}});
  EXPECT_EQ(std::ranges::count(ids, bos), 2);
  EXPECT_EQ(ids.front(), bos);
  EXPECT_EQ(ids.back(), bos);
}

TEST(Tokenizer, AnAddedTokenKnowsUnicodesWordsAndSpaces) {
  const Tokenizer word = variant(R"({"added_tokens": [{"content": "<s>", "single_word": true}]})");
  for (const std::string letter : {"A", "\u00e9", "\u0301", "7", "\u2160", "_", "\u200c", "\u200d"})
    EXPECT_EQ(std::ranges::count(plain_ids(word, letter + "<s> <s>" + letter), bos), 0) << letter;
  for (const std::string mark : {"-", "\u00b2", "\u200b", " "})
    EXPECT_EQ(std::ranges::count(plain_ids(word, mark + "<s> <s>" + mark), bos), 2) << mark;
  const Tokenizer strips = variant(R"({"added_tokens": [{"content": "<s>", "lstrip": true, "rstrip": true}]})");
  for (const std::string space : {"\t", "\r", "\u0085", "\u00a0", "\u2029"})
    EXPECT_EQ(plain_ids(strips, space + "<s>" + space), Ids{bos}) << space;
  for (const std::string other : {"\b", "\x0e", "\u200b"})
    EXPECT_GT(plain_ids(strips, other + "<s>" + other).size(), 2) << other;
}

TEST(Tokenizer, MergesNeverSpellAControlToken) {
  const Tokenizer tokenizer = variant(R"({"added_tokens": [{"content": "ab", "special": true}],
    "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"], "ignore_merges": true}})");
  EXPECT_EQ(tokenizer.encode("ab"), Ids{2});
  EXPECT_EQ(tokenizer.encode(all_literal("ab")), (Ids{0, 1}));
}

// A quadratic step would take minutes on these, and a recursive one would overflow the stack.
TEST(Tokenizer, HandlesLongRuns) {
  for (const auto& [name, letter] : {std::pair{"llama2", 'a'}, {"llama3", ' '}, {"tekken", 'A'}, {"gpt2", '<'}}) {
    const Tokenizer tokenizer = family_tokenizer(name);
    const std::string text = std::string(200'000, letter) + "1";
    EXPECT_TRUE(tokenizer.decode(tokenizer.encode(text)) == text) << name;
  }
  std::string marks;
  for (int i = 0; i < 25'000; ++i) marks += "\u0307\u0323";
  const Tokenizer qwen2 = family_tokenizer("qwen2");
  const std::string ordered = qwen2.decode(qwen2.encode(marks));
  EXPECT_EQ(ordered.size(), marks.size());
  EXPECT_EQ(ordered.find("\u0307"), marks.size() / 2);
}

TEST(Tokenizer, DescribesItsTokens) {
  const Json config = parsed(R"({"eos_token": {"content": "<|im_end|>"}})");
  const Tokenizer tokenizer = Tokenizer::from_json(tokenizer_fixture("llama2").at("tokenizer"), config);
  EXPECT_EQ(tokenizer.bos(), bos);
  EXPECT_EQ(tokenizer.eos(), turn_end);
  EXPECT_EQ(tokenizer.piece(turn_end), "<|im_end|>");
  EXPECT_EQ(tokenizer.piece(5 + 0xE2), "\xE2");
  EXPECT_TRUE(tokenizer.is_control(turn_end));
  EXPECT_EQ(tokenizer.find_added("</think>"), tokenizer.size() - 1);
  EXPECT_FALSE(tokenizer.is_control(tokenizer.size() - 1));
  EXPECT_EQ(tokenizer.find_added("a"), std::nullopt);
  EXPECT_EQ(family_tokenizer("gpt2").bos(), std::nullopt);
}

TEST(Tokenizer, DecodesWithMetaspaceOrNoDecoder) {
  const Tokenizer metaspace = variant(R"({"pre_tokenizer": {"type": "Metaspace", "replacement": "▁"},
                                          "decoder": {"type": "Metaspace", "replacement": "▁"}})");
  EXPECT_EQ(metaspace.decode(metaspace.encode("a b")), "a b");
  EXPECT_EQ(variant("{}").decode(Ids{3, 4}), "a b");
}

TEST(Tokenizer, RefusesBadArguments) {
  const Tokenizer tokenizer = family_tokenizer("gpt2");
  EXPECT_ERROR(tokenizer.encode("ab\xFF"), "not UTF-8", "0xFF");
  EXPECT_ERROR(tokenizer.encode(Prompt{"ab", {{1, 3}}}), "literal spans", "1 to 3");
  EXPECT_ERROR(tokenizer.encode(Prompt{"abc", {{0, 2}, {1, 3}}}), "literal spans");
  EXPECT_ERROR(tokenizer.decode(Ids{tokenizer.size()}), "outside the vocabulary");
  EXPECT_ERROR(tokenizer.piece(-1), "-1", "outside the vocabulary");
  EXPECT_ERROR(tokenizer.is_control(1'000'000), "1000000");
}

TEST(Tokenizer, RefusesBadJson) {
  const std::pair<const char*, const char*> rows[] = {
      {R"({"model": null})", R"("model" is missing)"},
      {R"({"model": {"type": "WordLevel"}})", R"(model "WordLevel" is not supported)"},
      {R"({"model": {"vocab": {"a": 0}}})", "unk_token"},
      {R"({"model": {"vocab": {}, "merges": []}})", "vocabulary is empty"},
      {R"({"model": {"vocab": {"a": 1152921504606846976}, "merges": []}})", "far outside"},
      {R"({"model": {"vocab": {"a": 0, "b": 0}, "merges": []}})", "have the id 0"},
      {R"({"model": {"vocab": {"a": 0}, "merges": ["a a"]}})", R"(needs the token "aa")"},
      {R"({"model": {"vocab": {"a": 0}, "merges": [["a"]]}})", "Merge 0 must be two tokens"},
      {R"({"model": {"vocab": {"a": 0}, "merges": [], "unk_token": "?"}})", "unk_token"},
      {R"({"model": {"vocab": {"a": 0}, "merges": [], "dropout": 0.1}})", "dropout"},
      {R"({"model": {"vocab": {"a": 0}, "merges": [], "end_of_word_suffix": "</w>"}})", "end_of_word_suffix"},
      {R"({"normalizer": {"type": "Nmt"}})", R"(normalizer "Nmt")"},
      {R"({"normalizer": {"type": "Replace", "pattern": {"String": ""}, "content": "a"}})", "empty string"},
      {R"({"pre_tokenizer": {"type": "Whitespace"}})", R"(pre-tokenizer "Whitespace")"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"String": "a"}, "behavior": "Odd"}})", "Odd"},
      {R"({"pre_tokenizer": {"type": "Metaspace", "replacement": "ab"}})", "one character"},
      {R"({"pre_tokenizer": {"type": "Metaspace", "replacement": "_", "prepend_scheme": "last"}})", "last"},
      {R"({"post_processor": {"type": "Other"}})", R"(post-processor "Other")"},
      {R"({"post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "x"}}],
                              "special_tokens": {"x": {"ids": [999]}}}})",
       "999"},
      {R"({"decoder": {"type": "CTC"}})", R"(decoder "CTC")"},
      {R"({"decoder": {"type": "Strip", "content": " ", "start": 0, "stop": 1}})", "Strip"},
      {R"({"added_tokens": [{"content": "a", "lstrip": 1}]})", "lstrip must be true or false"},
  };
  for (const auto& row : rows) EXPECT_ERROR(variant(row.first), row.second);
  EXPECT_ERROR(variant("{}", parsed(R"({"added_tokens_decoder": {"x": "a"}})")), "added_tokens_decoder");
  EXPECT_ERROR(variant("{}", Json::Object{{"eos_token", std::string(5000, 'a')}}), "5000 bytes");
}

TEST(Tokenizer, BoundsPatternsAndGrowth) {
  const auto split_on = [](const char* regex) {
    return variant(R"({"pre_tokenizer": {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": )" +
                   Json(regex).dump() + "}}}");
  };
  EXPECT_ERROR(split_on("(a"), "(a", "malformed");
  for (const char* regex : {R"(\w+)", R"(\p{Han})", "[a[b]]", "[a&&b]", "a{1,3}+"}) {
    EXPECT_ERROR(split_on(regex), regex, "not supported");
  }
  EXPECT_ERROR(split_on("(a+)+$").encode(std::string(60, 'a') + "b"), "backtracks too much");
  EXPECT_EQ(split_on("(?:a|b)+").encode(std::string(20'000, 'a')).size(), 10'000);  // past PCRE2's default stack

  const std::string step = R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aaaaaaaaaaaaaaaaaaaaaaaa"})";
  const Tokenizer growing =
      variant(R"({"normalizer": {"type": "Sequence", "normalizers": [)" + step + "," + step + "," + step + "]}}");
  EXPECT_ERROR(growing.encode("a"), "times as long");
}

TEST(Tokenizer, RefusesBadGguf) {
  const std::pair<const char*, const char*> rows[] = {
      {R"({"tokenizer.ggml.model": "rwkv"})", R"(model "rwkv" is not supported)"},
      {R"({"tokenizer.ggml.model": "llama"})", "tokenizer.ggml.scores"},
      {R"({"tokenizer.ggml.pre": "falcon"})", R"(pre-tokenizer "falcon" is not supported)"},
      {R"({"tokenizer.ggml.pre": null})", "tokenizer.ggml.pre is missing"},
      {R"({"tokenizer.ggml.merges": null})", "tokenizer.ggml.merges"},
      {R"({"tokenizer.ggml.token_type": [1]})", "token_type has 1 items"},
      {R"({"tokenizer.ggml.tokens": ["a"], "tokenizer.ggml.token_type": [9]})", "unknown type 9"},
      {R"({"tokenizer.ggml.eos_token_id": 9999})", "eos_token_id is 9999"},
      {R"({"tokenizer.ggml.bos_token_id": null, "tokenizer.ggml.add_bos_token": true})", "bos_token_id is missing"},
  };
  for (const auto& row : rows) {
    EXPECT_ERROR(Tokenizer::from_gguf(changed(tokenizer_fixture("gpt2").at("gguf"), parsed(row.first))), "GGUF",
                 row.second);
  }
}

TEST(Tokenizer, EqualsThePublicVocabularies) {
  const auto folder = shared_data("vocabularies");
  if (!folder) GTEST_SKIP() << "../shared/data/vocabularies is absent";
  constexpr std::string_view separator = "\n__ggml_vocab_test__\n";
  for (const char* name :
       {"ggml-vocab-gpt-2.gguf", "ggml-vocab-llama-spm.gguf", "ggml-vocab-phi-3.gguf", "ggml-vocab-bert-bge.gguf"}) {
    const std::string path = (*folder / name).string();
    const Tokenizer tokenizer = Tokenizer::from_gguf(GgufFile(path).metadata());
    const std::string texts = read_file(path + ".inp");
    std::istringstream lines(read_file(path + ".out"));
    size_t begin = 0;
    for (std::string line; std::getline(lines, line);) {
      const size_t end = texts.find(separator, begin);
      ASSERT_NE(end, std::string::npos);
      const std::string text = texts.substr(begin, end - begin);
      Ids expected;
      std::istringstream numbers(line);
      for (TokenId id = 0; numbers >> id;) expected.push_back(id);
      EXPECT_EQ(plain_ids(tokenizer, text), expected) << name << ": " << text;
      const bool keeps_text = !path.ends_with("bge.gguf");  // WordPiece loses case and spaces
      EXPECT_TRUE(!keeps_text || tokenizer.decode(expected) == text) << name << ": " << text;
      begin = end + separator.size();
    }
    EXPECT_EQ(begin, texts.size()) << name;
  }
}

}  // namespace
}  // namespace treadle::testing
