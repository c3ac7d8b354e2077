// tokenizer.json and tokenizer_config.json.
#include <algorithm>
#include <charconv>
#include <map>
#include <unordered_map>

#include "treadle/base/format.h"
#include "treadle/text/tokenizer/bpe.h"
#include "treadle/text/tokenizer/description.h"
#include "treadle/text/tokenizer/pipeline.h"
#include "treadle/text/tokenizer/unigram.h"
#include "treadle/text/tokenizer/word_piece.h"

namespace treadle::tokenization {
namespace {

Vocabulary read_vocabulary(const Json::Object& entries) {
  std::vector<std::string_view> spellings;
  spellings.reserve(entries.size());
  const int64_t limit = 2 * std::ssize(entries) + 65'536;  // some files leave ids unused
  for (const auto& [spelling, value] : entries) {
    const int64_t id = value.integer("A token's id");
    if (id < 0 || id >= limit) {
      fail(ErrorKind::invalid_data, "The id {} is far outside a vocabulary of {} tokens.", id, entries.size());
    }
    if (id >= std::ssize(spellings)) spellings.resize(id + 1);
    if (!spellings[id].empty()) fail(ErrorKind::invalid_data, "Two tokens of the vocabulary have the id {}.", id);
    spellings[id] = spelling;
  }
  return Vocabulary(spellings);
}

/// tokenizer_config.json names a token with a string or with an object.
std::string_view text_of(const Json& token) {
  return token.is_string() ? std::string_view(token.string()) : read_string(token, "content");
}

/// Gives added tokens their ids as `tokenizers` does: the vocabulary's, or else the next free one.
class AddedTokenList {
 public:
  explicit AddedTokenList(const Vocabulary& vocabulary) : vocabulary_(vocabulary), next_id_(vocabulary.size()) {}

  /// A token that is already listed takes the new options.
  void declare(const Json& token, bool control) {
    const std::string_view text = text_of(token);
    if (text.empty()) return;
    const auto [place, is_new] = places_.try_emplace(text, tokens_.size());
    if (is_new) {
      const std::optional<TokenId> id = vocabulary_.find(text);
      tokens_.push_back({.text = std::string(text), .id = id ? *id : next_id_++, .from_model = id.has_value()});
    }
    AddedToken& added = tokens_[place->second];
    added.control = control || read_flag(token, "special", false);
    added.normalized = read_flag(token, "normalized", !added.control);
    added.single_word = read_flag(token, "single_word", false);
    added.strip_left = read_flag(token, "lstrip", false);
    added.strip_right = read_flag(token, "rstrip", false);
  }

  /// A token that is already listed stays as it is; any other becomes a control token.
  void mention(const Json& token) {
    if (!places_.contains(text_of(token))) declare(token, true);
  }

  std::vector<AddedToken> take() { return std::move(tokens_); }

 private:
  const Vocabulary& vocabulary_;
  TokenId next_id_;
  std::vector<AddedToken> tokens_;
  std::unordered_map<std::string_view, size_t> places_;
};

void declare_config_tokens(AddedTokenList& list, const Json::Object& tokens) {
  std::map<int64_t, const Json*> by_id;
  for (const auto& [key, token] : tokens) {
    int64_t id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size()) {
      fail(ErrorKind::invalid_data, "The keys of added_tokens_decoder must be ids, but one is \"{}\".", key);
    }
    by_id[id] = &token;
  }
  for (const auto& [id, token] : by_id) list.declare(*token, false);
}

void mention_special_tokens(AddedTokenList& list, const Json& config) {
  for (const char* key : {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}) {
    if (const Json* token = config.find(key)) list.mention(*token);
  }
  for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
    const Json* tokens = config.find(key);
    if (tokens == nullptr) continue;
    if (tokens->is_object()) {
      for (const auto& [role, token] : tokens->object()) list.mention(token);
    } else {
      for (const Json& token : tokens->array(key)) list.mention(token);
    }
  }
}

std::vector<AddedToken> read_added_tokens(const Json& tokenizer, const Json& config, const Vocabulary& vocabulary) {
  AddedTokenList list(vocabulary);
  if (const Json* tokens = tokenizer.find("added_tokens")) {
    for (const Json& token : tokens->array("added_tokens")) list.declare(token, false);
  }
  if (const Json* tokens = config.find("added_tokens_decoder")) {
    declare_config_tokens(list, tokens->object("added_tokens_decoder"));
  }
  mention_special_tokens(list, config);
  return list.take();
}

BpeOptions read_bpe_options(const Json& model, const Vocabulary& vocabulary, std::span<const AddedToken> added) {
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!read_string(model, key, "").empty()) fail(ErrorKind::unsupported, "BPE with {} is not supported.", key);
  }
  if (const Json* dropout = model.find("dropout"); dropout != nullptr && dropout->number("dropout") != 0) {
    fail(ErrorKind::unsupported, "BPE with dropout is not supported. Set it to null.");
  }
  const std::string_view unknown = read_string(model, "unk_token", "");
  if (!unknown.empty() && !vocabulary.find(unknown)) {
    fail(ErrorKind::invalid_data, "The unk_token \"{}\" is not in the vocabulary.", unknown);
  }
  return {.merges = read_merges(model.at("merges").array("merges"), vocabulary),
          .control = control_flags(vocabulary, added),
          .unknown = vocabulary.find(unknown),
          .fuse_unknown = read_flag(model, "fuse_unk", false),
          .byte_fallback = read_flag(model, "byte_fallback", false),
          .ignore_merges = read_flag(model, "ignore_merges", false)};
}

WordPieceOptions read_word_piece_options(const Json& model, const Vocabulary& vocabulary,
                                         std::span<const AddedToken> added) {
  const std::string_view unknown = read_string(model, "unk_token");
  const std::optional<TokenId> id = vocabulary.find(unknown);
  if (!id) fail(ErrorKind::invalid_data, "The unk_token \"{}\" is not in the vocabulary.", unknown);
  const Json* longest = model.find("max_input_chars_per_word");
  return {.control = control_flags(vocabulary, added),
          .unknown = *id,
          .prefix = std::string(read_string(model, "continuing_subword_prefix", "##")),
          .longest_word = static_cast<size_t>(longest ? longest->integer("max_input_chars_per_word") : 100)};
}

/// The member of a [spelling, score] pair.
const Json& unigram_part(const Json& entry, size_t index) {
  if (!entry.is_array() || entry.array().size() != 2)
    fail(ErrorKind::invalid_data, "Each token of a Unigram vocabulary must be a spelling and a score.");
  return entry.array()[index];
}

Vocabulary read_unigram_vocabulary(const Json::Array& entries) {
  std::vector<std::string_view> spellings;
  for (const Json& entry : entries) spellings.emplace_back(unigram_part(entry, 0).string("A token"));
  return Vocabulary(spellings);
}

TokenId read_id(const Json& value, int32_t size, std::string_view what) {
  const int64_t id = value.integer(what);
  if (id < 0 || id >= size) fail(ErrorKind::invalid_data, "{} the id {}, which is not in the vocabulary.", what, id);
  return static_cast<TokenId>(id);
}

std::unique_ptr<const WordModel> read_model(const Json& model, std::string_view type, Vocabulary vocabulary,
                                            std::span<const AddedToken> added) {
  if (type == "BPE") {
    BpeOptions options = read_bpe_options(model, vocabulary, added);
    return make_bpe(std::move(vocabulary), std::move(options));
  }
  if (type == "WordPiece") {
    WordPieceOptions options = read_word_piece_options(model, vocabulary, added);
    return make_word_piece(std::move(vocabulary), std::move(options));
  }
  UnigramOptions options = {.control = control_flags(vocabulary, added),
                            .byte_fallback = read_flag(model, "byte_fallback", false)};
  for (const Json& entry : model.at("vocab").array())
    options.scores.push_back(unigram_part(entry, 1).number("A score"));
  if (const Json* id = model.find("unk_id")) options.unknown = read_id(*id, vocabulary.size(), "unk_id is");
  return make_unigram(std::move(vocabulary), std::move(options));
}

TokenId read_special_id(const Pipeline& pipeline, const Json& value) {
  return read_id(value, pipeline.pieces.size(), "The post-processor adds");
}

std::vector<PairPart> read_template(const Pipeline& pipeline, const Json& processor, std::string_view key) {
  std::vector<PairPart> parts;
  for (const Json& item : processor.at(key).array(key)) {
    const Json* text = item.find("Sequence");
    const Json& part = text != nullptr ? *text : item.at("SpecialToken");
    const auto type = static_cast<int32_t>(part.find("type_id") ? part.at("type_id").integer("type_id") : 0);
    if (text != nullptr) {
      parts.push_back({read_string(part, "id", "A") == "A" ? PairPart::Kind::first : PairPart::Kind::second, 0, type});
      continue;
    }
    for (const Json& id : processor.at("special_tokens").at(read_string(part, "id")).at("ids").array("ids"))
      parts.push_back({.id = read_special_id(pipeline, id), .type = type});
  }
  return parts;
}

void apply_template(Pipeline& pipeline, const Json& processor) {
  std::vector<TokenId> before;
  std::vector<TokenId> after;
  int texts = 0;
  for (const PairPart& part : read_template(pipeline, processor, "single")) {
    if (part.kind != PairPart::Kind::token) {
      ++texts;
    } else {
      (texts == 0 ? before : after).push_back(part.id);
    }
  }
  if (texts != 1) fail(ErrorKind::unsupported, "The post-processor's template must hold the text once.");
  pipeline.prefix.insert(pipeline.prefix.begin(), before.begin(), before.end());
  pipeline.suffix.insert(pipeline.suffix.end(), after.begin(), after.end());
  if (processor.find("pair") != nullptr) pipeline.pair = read_template(pipeline, processor, "pair");
}

void apply_separators(Pipeline& pipeline, const Json& processor, bool doubled) {
  const auto read = [&](std::string_view key) {
    const Json::Array& token = processor.at(key).array(key);
    if (token.size() != 2) fail(ErrorKind::invalid_data, "The post-processor's {} must be a spelling and an id.", key);
    return read_special_id(pipeline, token[1]);
  };
  pipeline.prefix.insert(pipeline.prefix.begin(), read("cls"));
  pipeline.suffix.push_back(read("sep"));
  pipeline.pair = usual_pair(read("cls"), read("sep"), doubled);
}

/// As in transformers 5, this alone decides what is added: add_bos_token and add_eos_token yield to tokenizer.json.
void read_post_processor(Pipeline& pipeline, const Json* description) {
  for (const Json* step : steps_of(description, "processors")) {
    const std::string_view type = read_string(*step, "type");
    if (type == "TemplateProcessing") {
      apply_template(pipeline, *step);
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      apply_separators(pipeline, *step, type == "RobertaProcessing");
    } else if (type != "ByteLevel") {  // which only moves offsets
      refuse("post-processor", type, "TemplateProcessing, BertProcessing, RobertaProcessing, ByteLevel and Sequence");
    }
  }
}

std::optional<TokenId> named_token(const Pipeline& pipeline, const Json* token) {
  if (token == nullptr) return std::nullopt;
  const auto found = std::ranges::find(pipeline.added, text_of(*token), &AddedToken::text);
  return found == pipeline.added.end() ? std::nullopt : std::optional(found->id);
}

/// Old files leave the type out.
std::string_view model_type(const Json& model) {
  if (model.find("type") != nullptr) return read_string(model, "type");
  if (model.find("merges") != nullptr) return "BPE";
  return model.at("vocab").is_array() ? "Unigram" : "WordPiece";
}

}  // namespace

Pipeline read_json(const Json& tokenizer, const Json& config) {
  if (!config.is_null()) config.object("The config");
  const Json& model = tokenizer.at("model");
  const std::string_view type = model_type(model);
  if (type != "BPE" && type != "WordPiece" && type != "Unigram") refuse("model", type, "BPE, WordPiece and Unigram");
  Vocabulary vocabulary = type == "Unigram" ? read_unigram_vocabulary(model.at("vocab").array("vocab"))
                                            : read_vocabulary(model.at("vocab").object("vocab"));
  std::vector<AddedToken> added = read_added_tokens(tokenizer, config, vocabulary);
  std::unique_ptr<const WordModel> word_model = read_model(model, type, std::move(vocabulary), added);

  Pipeline pipeline(tokenizer, std::move(word_model), std::move(added));
  read_post_processor(pipeline, tokenizer.find("post_processor"));
  pipeline.bos = named_token(pipeline, config.find("bos_token"));
  pipeline.eos = named_token(pipeline, config.find("eos_token"));
  if (!pipeline.bos && !pipeline.prefix.empty()) pipeline.bos = pipeline.prefix.front();
  if (!pipeline.eos && !pipeline.suffix.empty()) pipeline.eos = pipeline.suffix.back();
  return pipeline;
}

}  // namespace treadle::tokenization
