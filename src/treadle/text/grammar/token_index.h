#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "treadle/text/grammar/recognizer.h"
#include "treadle/text/tokenizer.h"

namespace treadle::grammar {

/// How grammars and parsers see a control token: its spelling between two bytes that UTF-8 never uses, so that no text
/// can imitate it.
std::string control_bytes(std::string_view spelling);

inline void allow(std::span<uint32_t> mask, TokenId id) { mask[id / 32] |= 1U << (id % 32); }

/// Tokens by their bytes, laid out so that one pass finds all that a recognizer accepts.
class TokenTrie {
 public:
  using Entry = std::pair<std::string, TokenId>;

  TokenTrie() = default;
  explicit TokenTrie(std::vector<Entry> tokens);

  void allow_accepted(Recognizer& recognizer, Recognizer::Node from, std::span<uint32_t> mask) const;

 private:
  struct Node {
    TokenId token = -1;  // that ends here
    uint32_t after = 0;  // the first node that is not below this one
    uint32_t depth : 24 = 0;
    uint32_t byte : 8 = 0;
  };

  std::vector<Node> nodes_;  // each before those below it
  size_t longest_ = 0;
};

/// A vocabulary, prepared for masks. Most tokens are plain: a few characters that no string or marker treats specially.
/// Inside a string they are allowed by length, all at once, and only the others are walked.
struct TokenIndex {
  static constexpr size_t longest_plain = 16;  // characters

  TokenIndex(Tokenizer source, std::vector<TokenId> stops);

  /// What a grammar reads for the token. It is empty for one that no grammar allows.
  std::string bytes(TokenId id) const;
  bool is_stop(TokenId id) const;

  Tokenizer tokenizer;
  std::vector<TokenId> stop_tokens;
  size_t words = 0;  // in a mask
  TokenTrie all;
  TokenTrie not_plain;
  std::vector<std::vector<ByteRange>> plain_characters;
  std::array<std::vector<uint32_t>, longest_plain + 1> plain_masks;  // [n]: plain tokens of at most n characters
};

}  // namespace treadle::grammar
