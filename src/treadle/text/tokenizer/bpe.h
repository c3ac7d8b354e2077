#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "treadle/base/json.h"
#include "treadle/text/tokenizer/word_model.h"

namespace treadle::tokenization {

struct Merge {
  TokenId left;
  TokenId right;
  TokenId result;
};

/// From a list of "left right" or of ["left", "right"], most urgent first.
std::vector<Merge> read_merges(const Json::Array& list, const Vocabulary& vocabulary);

/// SentencePiece keeps no merges: any two tokens that spell a third may join, the highest score first.
std::vector<Merge> merges_from_scores(std::span<const double> scores, const Vocabulary& vocabulary);

struct BpeOptions {
  std::vector<Merge> merges;
  std::vector<bool> control;       // by id
  std::optional<TokenId> unknown;  // without it, a character that nothing spells is left out, as `tokenizers` does
  bool fuse_unknown = false;       // one token for a run of unknown characters
  bool byte_fallback = false;      // spell such characters with <0x..> tokens
  bool ignore_merges = false;      // a word that is in the vocabulary is one token
};

/// Byte-pair encoding, in O(n log n) for a word of n characters.
std::unique_ptr<const WordModel> make_bpe(Vocabulary vocabulary, BpeOptions options);

}  // namespace treadle::tokenization
