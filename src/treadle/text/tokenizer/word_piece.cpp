#include "treadle/text/tokenizer/word_piece.h"

#include <algorithm>

namespace treadle::tokenization {
namespace {

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

class WordPiece final : public WordModel {
 public:
  WordPiece(Vocabulary vocabulary, WordPieceOptions options)
      : vocabulary_(std::move(vocabulary)), options_(std::move(options)), longest_(vocabulary_.longest()) {}

  const Vocabulary& vocabulary() const override { return vocabulary_; }

  void encode(std::string_view word, std::vector<TokenId>& ids) const override {
    const size_t first = ids.size();
    const auto characters = static_cast<size_t>(std::ranges::count_if(word, starts_character));
    while (characters <= options_.longest_word && !word.empty()) {
      const size_t taken = take_longest(ids.size() == first ? "" : options_.prefix, word, ids);
      if (taken == 0) break;
      word.remove_prefix(taken);
    }
    if (word.empty()) return;
    ids.resize(first);
    ids.push_back(options_.unknown);
  }

 private:
  /// Returns how many bytes the token stands for, or 0 where there is none.
  size_t take_longest(const std::string& prefix, std::string_view rest, std::vector<TokenId>& ids) const {
    std::string spelling = prefix + std::string(rest.substr(0, longest_));
    for (; spelling.size() > prefix.size(); spelling.pop_back()) {
      const size_t size = spelling.size() - prefix.size();
      if (size < rest.size() && !starts_character(rest[size])) continue;
      if (const std::optional<TokenId> id = vocabulary_.find(spelling); id && !options_.control[*id]) {
        ids.push_back(*id);
        return size;
      }
    }
    return 0;
  }

  Vocabulary vocabulary_;
  WordPieceOptions options_;
  size_t longest_;
};

}  // namespace

std::unique_ptr<const WordModel> make_word_piece(Vocabulary vocabulary, WordPieceOptions options) {
  return std::make_unique<WordPiece>(std::move(vocabulary), std::move(options));
}

}  // namespace treadle::tokenization
