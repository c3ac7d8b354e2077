#include "treadle/text/tokenizer/gguf_family.h"

#include <algorithm>
#include <array>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/text/tokenizer/description.h"

namespace treadle::tokenization {
namespace {

constexpr std::string_view llama3_words = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
                                          R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view qwen2_words = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                                         R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view tekken_words =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view qwen35_words = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
                                          R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view gpt4o_words =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view deepseek3_words = R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)"
                                             R"(| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
// The letters that have a case, but for some scripts.
constexpr std::string_view deepseek2_letters =
    R"(\s?(?:(?![\x{560}-\x{588}\x{10c7}-\x{10ff}\x{1c80}-\x{1c8f}\x{2d00}-\x{2d2d}\x{a790}-\x{ab68}\x{10570}-\x{105bc})"
    R"(\x{16e40}-\x{1dfff}])[\p{Lu}\p{Ll}\p{Lt}])+)";

struct ByteLevelFamily {
  std::array<std::string_view, 4> names;     // the first is the usual one
  std::array<std::string_view, 6> patterns;  // each splits what the one before it left
  bool gpt2_words = false;                   // then split as GPT-2 does
  bool nfc = false;
  bool ignore_merges = false;
  bool adds_bos = false;
};

constexpr std::array<ByteLevelFamily, 13> byte_level_families{{
    {.names = {"gpt-2", "phi-2", "granite-docling"}, .gpt2_words = true},
    {.names = {"olmo", "mpt"}, .gpt2_words = true, .nfc = true},
    {.names = {"llama-bpe", "llama3", "llama-v3", "pixtral"},
     .patterns = {llama3_words},
     .ignore_merges = true,
     .adds_bos = true},
    {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {qwen2_words}, .nfc = true},
    {.names = {"smollm", "starcoder", "refact"}, .patterns = {R"(\p{N})"}, .gpt2_words = true},
    {.names = {"tekken"}, .patterns = {tekken_words}, .ignore_merges = true, .adds_bos = true},
    {.names = {"lfm2"}, .patterns = {llama3_words}, .ignore_merges = true, .adds_bos = true},
    {.names = {"smaug-bpe"}, .patterns = {llama3_words}, .ignore_merges = true},
    {.names = {"dbrx"}, .patterns = {llama3_words}},
    {.names = {"qwen35"}, .patterns = {qwen35_words}, .nfc = true},
    {.names = {"gpt-4o"}, .patterns = {gpt4o_words}, .ignore_merges = true},
    {.names = {"deepseek-v3"},
     .patterns = {R"(\p{N}{1,3})", R"([\x{4e00}-\x{9fa5}\x{3040}-\x{30ff}]+)", deepseek3_words}},
    {.names = {"deepseek-llm"},
     .patterns = {R"([\r\n])", deepseek2_letters,
                  R"(\s?[!-/:-~\x{ff01}-\x{ff0f}\x{ff1a}-\x{ff5e}\x{2018}-\x{201f}\x{3000}-\x{3002}]+)", R"(\s+$)",
                  R"([\x{800}-\x{9fa5}\x{ac00}-\x{d7ff}]+)", R"(\p{N})"}},
}};

Json byte_level_stages(const ByteLevelFamily& family) {
  Json::Array steps;
  for (const std::string_view pattern : family.patterns) {
    if (pattern.empty()) break;
    steps.emplace_back(Json::Object{
        {"type", "Split"}, {"pattern", Json::Object{{"Regex", pattern}}}, {"behavior", "Isolated"}, {"invert", false}});
  }
  steps.emplace_back(Json::Object{
      {"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", false}, {"use_regex", family.gpt2_words}});
  Json stages;
  if (family.nfc) stages.set("normalizer", Json::Object{{"type", "NFC"}});
  stages.set("pre_tokenizer", Json::Object{{"type", "Sequence"}, {"pretokenizers", std::move(steps)}});
  stages.set("decoder", Json::Object{{"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", false}});
  return stages;
}

Json sentencepiece_stages(bool space_prefix) {
  constexpr std::string_view stages = R"({{
    "normalizer": {{"type": "Sequence", "normalizers": [{}
      {{"type": "Replace", "pattern": {{"String": " "}}, "content": "▁"}}]}},
    "decoder": {{"type": "Sequence", "decoders": [
      {{"type": "Replace", "pattern": {{"String": "▁"}}, "content": " "}},
      {{"type": "ByteFallback"}},
      {{"type": "Fuse"}},
      {{"type": "Strip", "content": " ", "start": {}, "stop": 0}}]}}}})";
  constexpr std::string_view prepend = R"({"type": "Prepend", "prepend": "▁"},)";
  return Json::parse(formatted(stages, space_prefix ? prepend : "", space_prefix ? 1 : 0),
                     "The SentencePiece pipeline");
}

}  // namespace

GgufFamily find_gguf_family(const Json& metadata) {
  const std::string_view model = read_string(metadata, "tokenizer.ggml.model");
  if (model == "llama") {
    if (read_flag(metadata, "tokenizer.ggml.remove_extra_whitespaces", false)) {
      fail(ErrorKind::unsupported, "tokenizer.ggml.remove_extra_whitespaces is not supported.");
    }
    return {.stages = sentencepiece_stages(read_flag(metadata, "tokenizer.ggml.add_space_prefix", true)),
            .sentencepiece = true,
            .byte_fallback = true,
            .adds_bos = true};
  }
  if (model == "gemma4") return {.stages = sentencepiece_stages(false), .byte_fallback = true, .adds_bos = true};
  if (model != "gpt2") refuse("model", model, "llama, gemma4, gpt2, bert and t5");

  const std::string_view name = read_string(metadata, "tokenizer.ggml.pre", "");
  if (name.empty()) {
    fail(ErrorKind::invalid_data,
         "tokenizer.ggml.pre is missing, so the file does not say how to split text. Convert the model again with a "
         "current converter.");
  }
  for (const ByteLevelFamily& family : byte_level_families) {
    if (std::ranges::find(family.names, name) != family.names.end()) {
      return {.stages = byte_level_stages(family), .ignore_merges = family.ignore_merges, .adds_bos = family.adds_bos};
    }
  }
  refuse("pre-tokenizer", name, joined(byte_level_families, ", ", [](const auto& family) { return family.names[0]; }));
}

Json word_piece_stages(const Json& metadata) {
  const Json::Array& tokens = metadata.at("tokenizer.ggml.tokens").array();
  const bool has_capitals = std::ranges::find(tokens, Json("▁A")) != tokens.end();
  const bool lowercase = read_flag(metadata, "tokenizer.ggml.normalizer.lowercase", !has_capitals);
  const bool strips = read_flag(metadata, "tokenizer.ggml.normalizer.strip_accents", lowercase);
  const Json::Object normalizer = {{"type", "BertNormalizer"},
                                   {"clean_text", true},
                                   {"handle_chinese_chars", true},
                                   {"lowercase", lowercase},
                                   {"strip_accents", strips}};
  return Json::Object{{"normalizer", normalizer},
                      {"pre_tokenizer", Json::Object{{"type", "BertPreTokenizer"}}},
                      {"decoder", Json::Object{{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}}}};
}

Json unigram_stages(const Json& metadata) {
  const bool adds_space = read_flag(metadata, "tokenizer.ggml.add_space_prefix", true);
  const Json metaspace =
      Json::Object{{"type", "Metaspace"}, {"replacement", "▁"}, {"prepend_scheme", adds_space ? "always" : "never"}};
  Json stages = Json::Object{{"pre_tokenizer", metaspace}, {"decoder", metaspace}};
  if (read_flag(metadata, "tokenizer.ggml.remove_extra_whitespaces", true)) {
    const Json split = Json::Object{{"type", "WhitespaceSplit"}};
    stages.set("pre_tokenizer", Json::Object{{"type", "Sequence"}, {"pretokenizers", Json::Array{split, metaspace}}});
  }
  if (const Json* table = metadata.find("tokenizer.ggml.precompiled_charsmap"))
    stages.set("normalizer", Json::Object{{"type", "Precompiled"}, {"precompiled_charsmap", *table}});
  return stages;
}

std::string word_piece_spelling(std::string_view stored, bool is_added) {
  constexpr std::string_view mark = "▁";
  if (stored.starts_with(mark)) return std::string(stored.substr(mark.size()));
  return (is_added || stored.empty() ? "" : "##") + std::string(stored);
}

std::vector<std::string_view> byte_level_names() {
  std::vector<std::string_view> names;
  for (const ByteLevelFamily& family : byte_level_families) names.push_back(family.names[0]);
  return names;
}

}  // namespace treadle::tokenization
