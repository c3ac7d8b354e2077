#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/text/tokenizer.h"
#include "treadle/text/tokenizer/index_table.h"

namespace treadle::tokenization {

/// Bounds the work of matching an added token and of finding the merges that make a token.
inline constexpr size_t max_token_bytes = 4096;

/// One string for each id, all in one allocation.
class TokenStrings {
 public:
  /// Gives the string the next id.
  void push_back(std::string_view text);
  void shrink_to_fit();

  int32_t size() const { return static_cast<int32_t>(offsets_.size() - 1); }
  std::string_view operator[](TokenId id) const {
    return {bytes_.data() + offsets_[id], offsets_[id + 1] - offsets_[id]};
  }

 private:
  std::string bytes_;
  std::vector<uint32_t> offsets_{0};
};

/// The tokens of a model, as its file spells them. An id that is not in use has an empty spelling.
class Vocabulary {
 public:
  /// Of two equal spellings, `find` gives the first.
  explicit Vocabulary(std::span<const std::string_view> spellings);

  int32_t size() const { return spellings_.size(); }
  std::string_view operator[](TokenId id) const { return spellings_[id]; }
  std::optional<TokenId> find(std::string_view spelling) const;
  /// The bytes of the longest spelling.
  size_t longest() const;

 private:
  TokenStrings spellings_;
  IndexTable ids_;
};

}  // namespace treadle::tokenization
