#include "treadle/text/tokenizer/write_json.h"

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
  Json::Array parts;
  const auto add_tokens = [&](const std::vector<TokenId>& ids) {
    for (const TokenId id : ids) {
      const std::string_view text = vocabulary[id];
      specials.set(text, Json::Object{{"id", text}, {"ids", Json::Array{id}}, {"tokens", Json::Array{text}}});
      parts.emplace_back(Json::Object{{"SpecialToken", Json::Object{{"id", text}, {"type_id", 0}}}});
    }
  };
  const auto add_text = [&](const char* name) {
    add_tokens(pipeline.prefix);
    parts.emplace_back(Json::Object{{"Sequence", Json::Object{{"id", name}, {"type_id", 0}}}});
    add_tokens(pipeline.suffix);
    return parts;
  };
  const Json single = add_text("A");
  const Json pair = add_text("B");
  return Json::Object{{"type", "TemplateProcessing"}, {"single", single}, {"pair", pair}, {"special_tokens", specials}};
}

}  // namespace

Json write_json(const Json& metadata) {
  const Pipeline pipeline = read_gguf(metadata);
  const GgufFamily family = find_gguf_family(metadata);
  const Json::Array& tokens = metadata.at("tokenizer.ggml.tokens").array();
  std::vector<std::string_view> spellings(pipeline.pieces.size());
  for (TokenId id = 0; id < pipeline.pieces.size(); ++id) {
    if (!has_type(metadata, id, TokenType::unused)) spellings[id] = tokens[id].string();
  }
  const Vocabulary vocabulary(spellings);
  Json file = family.stages;
  file.set("version", "1.0");
  file.set("added_tokens", describe_added(pipeline));
  file.set("post_processor", describe_post_processor(pipeline, vocabulary));
  file.set("model", describe_model(metadata, family, vocabulary));
  return file;
}

}  // namespace treadle::tokenization
