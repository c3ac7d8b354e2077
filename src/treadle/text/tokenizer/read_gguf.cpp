// The tokenizer.ggml.* members of a GGUF file's metadata.
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/text/tokenizer/bpe.h"
#include "treadle/text/tokenizer/description.h"
#include "treadle/text/tokenizer/gguf_family.h"
#include "treadle/text/tokenizer/pipeline.h"
#include "treadle/text/tokenizer/unigram.h"
#include "treadle/text/tokenizer/word_piece.h"

namespace treadle::tokenization {
namespace {

struct Tokens {
  std::vector<std::string_view> spellings;
  std::vector<AddedToken> added;
  std::optional<TokenId> unknown;
};

const Json::Array& read_list(const Json& metadata, std::string_view key) { return metadata.at(key).array(key); }

/// A list that has an item for every token.
const Json::Array& read_column(const Json& metadata, std::string_view key) {
  const Json::Array& column = read_list(metadata, key);
  const size_t count = read_list(metadata, "tokenizer.ggml.tokens").size();
  if (column.size() != count) {
    fail(ErrorKind::invalid_data, "{} has {} items, but there are {} tokens.", key, column.size(), count);
  }
  return column;
}

std::vector<TokenType> read_types(const Json& metadata, size_t count) {
  constexpr std::string_view key = "tokenizer.ggml.token_type";
  std::vector<TokenType> types(count, TokenType::normal);
  if (metadata.find(key) == nullptr) return types;
  const Json::Array& column = read_column(metadata, key);
  for (size_t id = 0; id < count; ++id) {
    const int64_t type = column[id].integer(key);
    if (type < 1 || type > 6) fail(ErrorKind::invalid_data, "Token {} has the unknown type {}.", id, type);
    types[id] = static_cast<TokenType>(type);
  }
  return types;
}

Tokens read_tokens(const Json& metadata) {
  const Json::Array& list = read_list(metadata, "tokenizer.ggml.tokens");
  std::vector<TokenType> types = read_types(metadata, list.size());
  // Converters pad the list to the embedding's rows. Left out, the padding is never sampled.
  while (!types.empty() && list[types.size() - 1] == Json(formatted("[PAD{}]", types.size() - 1))) types.pop_back();

  Tokens tokens{.spellings = std::vector<std::string_view>(types.size())};
  for (TokenId id = 0; id < std::ssize(types); ++id) {
    const std::string& text = list[id].string("A token");
    const TokenType type = types[id];
    if (type == TokenType::unused) continue;
    tokens.spellings[id] = text;
    if (type != TokenType::normal && type != TokenType::byte) {
      tokens.added.push_back({.text = text, .id = id, .control = type != TokenType::user_defined});
    }
    if (type == TokenType::unknown && !tokens.unknown) tokens.unknown = id;
  }
  return tokens;
}

/// The markers of Phi-3 swallow the white space that follows them, which GGUF has no key for.
void restore_phi3_stripping(std::vector<AddedToken>& added) {
  for (AddedToken& token : added) {
    token.strip_right = token.text != "<unk>" && token.text != "<s>" && token.text != "<|endoftext|>";
  }
}

/// The converter marks these control tokens as text, which would let a user's message make them.
void restore_gemma4_controls(std::vector<AddedToken>& added) {
  for (AddedToken& token : added) {
    for (const char* marker : {"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>",
                               "<tool_response|>", "<|\"|>"}) {
      if (token.text == marker) token.control = true;
    }
  }
}

std::vector<double> read_scores(const Json& metadata) {
  constexpr std::string_view key = "tokenizer.ggml.scores";
  std::vector<double> scores;
  for (const Json& score : read_column(metadata, key)) {
    scores.push_back(score.number(key));
    if (std::isnan(scores.back())) fail(ErrorKind::invalid_data, "The score of token {} is NaN.", scores.size() - 1);
  }
  return scores;
}

std::optional<TokenId> read_id(const Json& metadata, std::string_view key, int32_t size) {
  const Json* value = metadata.find(key);
  if (value == nullptr) return std::nullopt;
  const int64_t id = value->integer(key);
  if (id == -1 || id == 0xFFFFFFFF) return std::nullopt;  // how some converters write "none"
  if (id < 0 || id >= size) fail(ErrorKind::invalid_data, "{} is {}, but there are {} tokens.", key, id, size);
  return static_cast<TokenId>(id);
}

/// The token to put at one end of every text, if any. `end` is "bos" or "eos".
std::vector<TokenId> read_end(const Json& metadata, std::string_view end, std::optional<TokenId> id, bool by_default) {
  const std::string key = formatted("tokenizer.ggml.add_{}_token", end);
  if (!read_flag(metadata, key, by_default && id)) return {};
  if (!id) fail(ErrorKind::invalid_data, "{} is true, but tokenizer.ggml.{}_token_id is missing.", key, end);
  return {*id};
}

/// An encoder's texts stand between two tokens, which files name in either of two ways.
void read_separators(Pipeline& pipeline, const Json& metadata, bool adds_bos, bool doubled) {
  const auto either = [&](std::string_view name, std::string_view other) {
    const auto id = read_id(metadata, formatted("tokenizer.ggml.{}_token_id", name), pipeline.pieces.size());
    return id ? id : read_id(metadata, formatted("tokenizer.ggml.{}_token_id", other), pipeline.pieces.size());
  };
  pipeline.bos = either("cls", "bos");
  pipeline.eos = either("seperator", "eos");  // as the format spells it
  pipeline.prefix = read_end(metadata, "bos", pipeline.bos, adds_bos);
  pipeline.suffix = read_end(metadata, "eos", pipeline.eos, true);
  if (pipeline.bos && pipeline.eos) pipeline.pair = usual_pair(*pipeline.bos, *pipeline.eos, doubled);
}

Pipeline read_word_piece(const Json& metadata) {
  Tokens tokens = read_tokens(metadata);
  std::vector<std::string> spellings;
  for (const std::string_view stored : tokens.spellings) spellings.push_back(word_piece_spelling(stored, false));
  for (AddedToken& token : tokens.added) spellings[token.id] = token.text = word_piece_spelling(token.text, true);
  Vocabulary vocabulary(std::vector<std::string_view>(spellings.begin(), spellings.end()));
  const std::optional<TokenId> unknown = read_id(metadata, "tokenizer.ggml.unknown_token_id", vocabulary.size());
  if (!unknown) fail(ErrorKind::invalid_data, "tokenizer.ggml.unknown_token_id is missing.");
  WordPieceOptions options = {.control = control_flags(vocabulary, tokens.added), .unknown = *unknown};

  Pipeline pipeline(word_piece_stages(metadata), make_word_piece(std::move(vocabulary), std::move(options)),
                    std::move(tokens.added));
  read_separators(pipeline, metadata, true, false);
  return pipeline;
}

Pipeline read_unigram(const Json& metadata) {
  Tokens tokens = read_tokens(metadata);
  Vocabulary vocabulary(tokens.spellings);
  UnigramOptions options = {read_scores(metadata), control_flags(vocabulary, tokens.added), tokens.unknown};

  Pipeline pipeline(unigram_stages(metadata), make_unigram(std::move(vocabulary), std::move(options)),
                    std::move(tokens.added));
  read_separators(pipeline, metadata, read_string(metadata, "general.architecture", "") == "bert", true);
  return pipeline;
}

}  // namespace

Pipeline read_gguf(const Json& metadata) {
  if (read_string(metadata, "tokenizer.ggml.model") == "bert") return read_word_piece(metadata);
  if (read_string(metadata, "tokenizer.ggml.model") == "t5") return read_unigram(metadata);
  const GgufFamily family = find_gguf_family(metadata);
  Tokens tokens = read_tokens(metadata);
  Vocabulary vocabulary(tokens.spellings);
  if (read_string(metadata, "tokenizer.ggml.model") == "gemma4") restore_gemma4_controls(tokens.added);
  BpeOptions options{.control = control_flags(vocabulary, tokens.added), .ignore_merges = family.ignore_merges};
  if (family.byte_fallback) {
    options.unknown = tokens.unknown;
    options.fuse_unknown = options.byte_fallback = true;
  }
  if (family.sentencepiece) {
    options.merges = merges_from_scores(read_scores(metadata), vocabulary);
    if (read_string(metadata, "general.architecture", "") == "phi3") restore_phi3_stripping(tokens.added);
  } else {
    options.merges = read_merges(read_list(metadata, "tokenizer.ggml.merges"), vocabulary);
  }

  Pipeline pipeline(family.stages, make_bpe(std::move(vocabulary), std::move(options)), std::move(tokens.added));
  pipeline.bos = read_id(metadata, "tokenizer.ggml.bos_token_id", pipeline.pieces.size());
  pipeline.eos = read_id(metadata, "tokenizer.ggml.eos_token_id", pipeline.pieces.size());
  pipeline.prefix = read_end(metadata, "bos", pipeline.bos, family.adds_bos);
  pipeline.suffix = read_end(metadata, "eos", pipeline.eos, false);
  if (read_string(metadata, "general.architecture", "") == "bert") read_separators(pipeline, metadata, true, true);
  return pipeline;
}

}  // namespace treadle::tokenization
