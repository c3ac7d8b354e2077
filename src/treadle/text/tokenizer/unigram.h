#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "treadle/text/tokenizer/word_model.h"

namespace treadle::tokenization {

struct UnigramOptions {
  std::vector<double> scores;      // by id: logarithms of probabilities
  std::vector<bool> control;       // by id
  std::optional<TokenId> unknown;  // for a run of characters that no token spells; without it, one is an error
  bool byte_fallback = false;      // spell such characters with <0x..> tokens
};

/// Chooses the tokens whose scores have the greatest sum (Viterbi's algorithm).
std::unique_ptr<const WordModel> make_unigram(Vocabulary vocabulary, UnigramOptions options);

}  // namespace treadle::tokenization
