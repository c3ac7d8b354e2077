#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <vector>

#include "treadle/text/tokenizer.h"
#include "treadle/text/tokenizer/marked_text.h"

namespace treadle::tokenization {

/// A token that is found by its spelling before the model sees the text.
struct AddedToken {
  std::string text;
  TokenId id = 0;
  bool control = false;      // "special" in tokenizer.json
  bool normalized = false;   // looked for after normalization
  bool single_word = false;  // not found inside a word
  bool strip_left = false;   // swallows the white space on that side
  bool strip_right = false;
  bool from_model = false;  // the model has it too, so it decodes as the model's tokens do
};

/// An added token, or else a range of bytes between two of them.
struct Segment {
  std::optional<TokenId> token;
  size_t begin = 0;
  size_t end = 0;
};

class AddedTokenMatcher {
 public:
  AddedTokenMatcher() = default;
  explicit AddedTokenMatcher(std::vector<AddedToken> tokens);

  /// Takes the leftmost token each time, and the longest of those. No control token touches a literal byte.
  std::vector<Segment> split(const MarkedText& marked) const;

 private:
  const AddedToken* longest_at(const MarkedText& marked, size_t begin) const;

  std::vector<AddedToken> tokens_;  // sorted by text, so that those with one prefix are neighbours
  std::bitset<256> first_bytes_;
};

}  // namespace treadle::tokenization
