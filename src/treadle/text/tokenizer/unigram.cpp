#include "treadle/text/tokenizer/unigram.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/base/utf8.h"

namespace treadle::tokenization {
namespace {

constexpr double unknown_penalty = 10;  // below the lowest score, as in SentencePiece

class Unigram final : public WordModel {
 public:
  Unigram(Vocabulary vocabulary, UnigramOptions options)
      : vocabulary_(std::move(vocabulary)), options_(std::move(options)), longest_(vocabulary_.longest()) {
    for (TokenId id = 0; id < vocabulary_.size(); ++id) {
      if (!vocabulary_[id].empty()) unknown_score_ = std::min(unknown_score_, options_.scores[id] - unknown_penalty);
    }
  }

  const Vocabulary& vocabulary() const override { return vocabulary_; }

  void encode(std::string_view word, std::vector<TokenId>& ids) const override {
    const std::vector<Ending> best = best_endings(word);
    const size_t first = ids.size();
    for (size_t end = word.size(), begin = 0; end > 0; end = begin) {
      begin = best[end].begin;
      if (best[end].token) {
        ids.push_back(*best[end].token);
        continue;
      }
      while (begin > 0 && !best[begin].token) begin = best[begin].begin;
      add_unknown_backwards(word.substr(begin, end - begin), ids);
    }
    std::reverse(ids.begin() + static_cast<ptrdiff_t>(first), ids.end());
  }

 private:
  /// The last token of the best spelling of a word's first bytes.
  struct Ending {
    double score = 0;
    size_t begin = SIZE_MAX;
    std::optional<TokenId> token;  // absent for an unknown character
  };

  std::vector<Ending> best_endings(std::string_view word) const {
    std::vector<Ending> best(word.size() + 1);
    const auto after = [&](size_t at) { return at + first_utf8(word.substr(at)).size; };
    for (size_t begin = 0; begin < word.size(); begin = after(begin)) {
      for (size_t end = begin; end < word.size() && end - begin < std::max<size_t>(longest_, 1);) {
        end = after(end);
        std::optional<TokenId> token = vocabulary_.find(word.substr(begin, end - begin));
        if (token && options_.control[*token]) token.reset();
        if (!token && end != after(begin)) continue;
        const double score = best[begin].score + (token ? options_.scores[*token] : unknown_score_);
        if (best[end].begin == SIZE_MAX || score > best[end].score) best[end] = {score, begin, token};
      }
    }
    return best;
  }

  void add_unknown_backwards(std::string_view text, std::vector<TokenId>& ids) const {
    const size_t first = ids.size();
    for (auto byte = text.rbegin(); options_.byte_fallback && byte != text.rend(); ++byte) {
      if (const auto id = vocabulary_.find(formatted("<0x{:02X}>", static_cast<uint8_t>(*byte)))) ids.push_back(*id);
    }
    if (ids.size() == first + text.size()) return;
    if (!options_.unknown)
      fail(ErrorKind::invalid_data, "The tokenizer cannot spell the text, and has no unknown token.");
    ids.resize(first);
    ids.push_back(*options_.unknown);
  }

  Vocabulary vocabulary_;
  UnigramOptions options_;
  size_t longest_;
  double unknown_score_ = 0;
};

}  // namespace

std::unique_ptr<const WordModel> make_unigram(Vocabulary vocabulary, UnigramOptions options) {
  return std::make_unique<Unigram>(std::move(vocabulary), std::move(options));
}

}  // namespace treadle::tokenization
