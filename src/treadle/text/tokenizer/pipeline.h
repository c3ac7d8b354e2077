#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "treadle/text/tokenizer/added_tokens.h"
#include "treadle/text/tokenizer/normalizer.h"
#include "treadle/text/tokenizer/pre_tokenizer.h"
#include "treadle/text/tokenizer/word_model.h"

namespace treadle::tokenization {

/// One part of what a post-processor makes of a pair of texts.
struct PairPart {
  enum class Kind { token, first, second };

  Kind kind = Kind::token;
  TokenId id = 0;
  int32_t type = 0;
};

/// `open` A `close` B `close` with B as the second segment, as in BERT; or, with two `close` between them, as one.
std::vector<PairPart> usual_pair(TokenId open, TokenId close, bool doubled);

/// The stages of a tokenizer, whichever kind of file declared them.
struct Pipeline {
  /// `stages` has the "normalizer", "pre_tokenizer" and "decoder" of tokenizer.json. An added token that is not in the
  /// model's vocabulary has an id that follows it, without gaps.
  Pipeline(const Json& stages, std::unique_ptr<const WordModel> word_model, std::vector<AddedToken> added_tokens);

  /// The ids of valid UTF-8, without the prefix and suffix.
  std::vector<TokenId> encode(const MarkedText& text) const;

  std::vector<AddedToken> added;
  AddedTokenMatcher raw_matcher;
  Normalizer normalizer;
  AddedTokenMatcher normalized_matcher;
  PreTokenizer pre_tokenizer;
  std::unique_ptr<const WordModel> model;

  // The post-processor: what goes around every text.
  std::vector<TokenId> prefix;
  std::vector<TokenId> suffix;
  std::vector<PairPart> pair;  // empty where it declares none
  std::optional<TokenId> bos;
  std::optional<TokenId> eos;

  // The decoder, worked out for every id.
  TokenStrings pieces;
  std::vector<bool> control;
  bool drops_first_space = false;
};

/// For each id of the vocabulary and of the added tokens, whether it is a control token.
std::vector<bool> control_flags(const Vocabulary& vocabulary, std::span<const AddedToken> added);

Pipeline read_json(const Json& tokenizer, const Json& config);
Pipeline read_gguf(const Json& metadata);

}  // namespace treadle::tokenization
