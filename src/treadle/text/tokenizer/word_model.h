#pragma once

#include <string_view>
#include <vector>

#include "treadle/text/tokenizer/vocabulary.h"

namespace treadle::tokenization {

/// The algorithm that turns one word into tokens: the "model" of tokenizer.json.
class WordModel {
 public:
  virtual ~WordModel() = default;

  virtual const Vocabulary& vocabulary() const = 0;
  /// Appends the word's ids. It must never join characters into a control token, since the word may be a user's.
  virtual void encode(std::string_view word, std::vector<TokenId>& ids) const = 0;
};

}  // namespace treadle::tokenization
