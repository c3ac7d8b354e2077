#include "treadle/text/tokenizer/write_json.h"

#include "treadle/base/base64.h"
#include "treadle/text/tokenizer/bpe.h"
#include "treadle/text/tokenizer/gguf_family.h"
#include "treadle/text/tokenizer/pipeline.h"

namespace treadle::tokenization {
namespace {

bool has_type(const Json& metadata, TokenId id, TokenType type) {
  const Json* types = metadata.find("tokenizer.ggml.token_type");
  return types != nullptr && types->array()[id] == static_cast<int>(type);
}

Json describe_merges(const Json& metadata, const GgufFamily& family, const Vocabulary& vocabulary) {
  std::vector<Merge> merges;
  if (family.sentencepiece) {
    std::vector<double> scores;
    for (const Json& score : metadata.at("tokenizer.ggml.scores").array()) scores.push_back(score.number());
    merges = merges_from_scores(scores, vocabulary);
  } else {
    merges = read_merges(metadata.at("tokenizer.ggml.merges").array(), vocabulary);
  }
  Json::Array pairs;
  for (const Merge& merge : merges) pairs.emplace_back(Json::Array{vocabulary[merge.left], vocabulary[merge.right]});
  return pairs;
}

Json describe_model(const Json& metadata, const GgufFamily& family, const Vocabulary& vocabulary) {
  Json::Object ids;
  Json unknown;
  for (TokenId id = 0; id < vocabulary.size(); ++id) {
    if (!vocabulary[id].empty() && vocabulary.find(vocabulary[id]) == id) ids.emplace_back(vocabulary[id], id);
    if (family.byte_fallback && unknown.is_null() && has_type(metadata, id, TokenType::unknown))
      unknown = vocabulary[id];
  }
  Json model = Json::Object{{"type", "BPE"},
                            {"unk_token", unknown},
                            {"fuse_unk", family.byte_fallback},
                            {"byte_fallback", family.byte_fallback},
                            {"ignore_merges", family.ignore_merges}};
  model.set("vocab", std::move(ids));
  model.set("merges", describe_merges(metadata, family, vocabulary));
  return model;
}

Json describe_word_piece(const Json& metadata, const Vocabulary& vocabulary) {
  Json::Object ids;
  for (TokenId id = 0; id < vocabulary.size(); ++id) {
    if (!vocabulary[id].empty() && vocabulary.find(vocabulary[id]) == id) ids.emplace_back(vocabulary[id], id);
  }
  const auto unknown = static_cast<TokenId>(metadata.at("tokenizer.ggml.unknown_token_id").integer());
  return Json::Object{{"type", "WordPiece"},
                      {"unk_token", vocabulary[unknown]},
                      {"continuing_subword_prefix", "##"},
                      {"max_input_chars_per_word", 100},
                      {"vocab", std::move(ids)}};
}

Json describe_unigram(const Json& metadata, int32_t size) {
  Json::Array pieces;
  Json unknown;
  for (TokenId id = 0; id < size; ++id) {
    pieces.emplace_back(Json::Array{metadata.at("tokenizer.ggml.tokens").array()[id],
                                    metadata.at("tokenizer.ggml.scores").array()[id]});
    if (unknown.is_null() && has_type(metadata, id, TokenType::unknown)) unknown = id;
  }
  return Json::Object{{"type", "Unigram"}, {"unk_id", unknown}, {"vocab", std::move(pieces)}};
}

Json describe_unigram_stages(const Json& metadata) {
  Json stages = unigram_stages(metadata);
  const Json* table = metadata.find("tokenizer.ggml.precompiled_charsmap");
  if (table == nullptr || !table->is_array()) return stages;
  std::string bytes;
  for (const Json& byte : table->array()) bytes += static_cast<char>(byte.integer());
  stages.set("normalizer", Json::Object{{"type", "Precompiled"}, {"precompiled_charsmap", to_base64(bytes)}});
  return stages;
}

Json describe_added(const Pipeline& pipeline) {
  Json::Array tokens;
  for (const AddedToken& token : pipeline.added) {
    tokens.emplace_back(Json::Object{{"id", token.id},
                                     {"content", token.text},
                                     {"single_word", token.single_word},
                                     {"lstrip", token.strip_left},
                                     {"rstrip", token.strip_right},
                                     {"normalized", token.normalized},
                                     {"special", token.control}});
  }
  return tokens;
}

Json describe_post_processor(const Pipeline& pipeline, const Vocabulary& vocabulary) {
  Json specials = Json::Object{};
  const auto describe = [&](const std::vector<PairPart>& parts) {
    Json::Array items;
    for (const auto& [kind, id, type] : parts) {
      const bool is_token = kind == PairPart::Kind::token;
      const std::string_view text = is_token ? vocabulary[id] : kind == PairPart::Kind::first ? "A" : "B";
      if (is_token)
        specials.set(text, Json::Object{{"id", text}, {"ids", Json::Array{id}}, {"tokens", Json::Array{text}}});
      items.emplace_back(
          Json::Object{{is_token ? "SpecialToken" : "Sequence", Json::Object{{"id", text}, {"type_id", type}}}});
    }
    return items;
  };
  std::vector<PairPart> parts;
  const auto add_text = [&](PairPart::Kind text) {
    for (const TokenId id : pipeline.prefix) parts.push_back({.id = id});
    parts.push_back({.kind = text});
    for (const TokenId id : pipeline.suffix) parts.push_back({.id = id});
  };
  add_text(PairPart::Kind::first);
  const Json single = describe(parts);
  add_text(PairPart::Kind::second);
  const Json pair = describe(pipeline.pair.empty() ? parts : pipeline.pair);
  return Json::Object{{"type", "TemplateProcessing"}, {"single", single}, {"pair", pair}, {"special_tokens", specials}};
}

}  // namespace

Json write_json(const Json& metadata) {
  const Pipeline pipeline = read_gguf(metadata);
  const std::string& kind = metadata.at("tokenizer.ggml.model").string();
  const Json::Array& tokens = metadata.at("tokenizer.ggml.tokens").array();
  std::vector<std::string> spellings(pipeline.pieces.size());
  for (TokenId id = 0; id < pipeline.pieces.size(); ++id) {
    if (has_type(metadata, id, TokenType::unused)) continue;
    spellings[id] = kind == "bert" ? word_piece_spelling(tokens[id].string(), false) : tokens[id].string();
  }
  for (const AddedToken& token : pipeline.added) spellings[token.id] = token.text;
  const Vocabulary vocabulary(std::vector<std::string_view>(spellings.begin(), spellings.end()));
  Json file = kind == "bert" ? word_piece_stages(metadata)
              : kind == "t5" ? describe_unigram_stages(metadata)
                             : find_gguf_family(metadata).stages;
  file.set("version", "1.0");
  file.set("added_tokens", describe_added(pipeline));
  file.set("post_processor", describe_post_processor(pipeline, vocabulary));
  file.set("model", kind == "bert" ? describe_word_piece(metadata, vocabulary)
                    : kind == "t5" ? describe_unigram(metadata, vocabulary.size())
                                   : describe_model(metadata, find_gguf_family(metadata), vocabulary));
  return file;
}

}  // namespace treadle::tokenization
