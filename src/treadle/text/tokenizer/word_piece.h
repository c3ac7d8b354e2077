#pragma once

#include <memory>
#include <string>
#include <vector>

#include "treadle/text/tokenizer/word_model.h"

namespace treadle::tokenization {

struct WordPieceOptions {
  std::vector<bool> control;  // by id
  TokenId unknown = 0;        // stands for a whole word that cannot be spelled
  std::string prefix = "##";  // of every piece but a word's first
  size_t longest_word = 100;  // characters; a longer word is unknown
};

/// Takes the longest token that fits, again and again.
std::unique_ptr<const WordModel> make_word_piece(Vocabulary vocabulary, WordPieceOptions options);

}  // namespace treadle::tokenization
