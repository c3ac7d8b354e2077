#include "treadle/text/tokenizer/bpe.h"

#include <algorithm>
#include <array>
#include <limits>
#include <queue>

#include "treadle/base/format.h"
#include "treadle/base/utf8.h"
#include "treadle/text/tokenizer/byte_spelling.h"

namespace treadle::tokenization {
namespace {

constexpr int32_t none = -1;

/// A token of the word being merged, in a linked list. One that joined its left neighbour has the id `none`.
struct Symbol {
  TokenId id;
  int32_t previous;
  int32_t next;
};

uint64_t pack(int32_t high, int32_t low) { return static_cast<uint64_t>(high) << 32 | static_cast<uint32_t>(low); }

class Bpe final : public WordModel {
 public:
  Bpe(Vocabulary vocabulary, BpeOptions options)
      : vocabulary_(std::move(vocabulary)), options_(std::move(options)), ranks_(options_.merges.size()) {
    for (int32_t rank = 0; rank < std::ssize(options_.merges); ++rank) {
      const Merge& merge = options_.merges[rank];
      if (options_.control[merge.result]) continue;
      ranks_.store(
          pack(merge.left, merge.right), [&](int32_t other) { return joins(other, merge.left, merge.right); }, rank);
    }
    for (size_t byte = 0; byte < byte_ids_.size(); ++byte) {
      byte_ids_[byte] = options_.byte_fallback ? vocabulary_.find(to_byte_token(byte)).value_or(none) : none;
    }
  }

  const Vocabulary& vocabulary() const override { return vocabulary_; }

  void encode(std::string_view word, std::vector<TokenId>& ids) const override {
    if (word.size() > std::numeric_limits<int32_t>::max()) {
      fail(ErrorKind::limit, "The text has a word of {}. Tokenize it in parts.", readable_bytes(word.size()));
    }
    const std::optional<TokenId> whole = options_.ignore_merges ? vocabulary_.find(word) : std::nullopt;
    if (whole && !options_.control[*whole]) {
      ids.push_back(*whole);
      return;
    }
    std::vector<Symbol> symbols = characters_of(word);
    merge_all(symbols);
    for (const Symbol& symbol : symbols) {
      if (symbol.id != none) ids.push_back(symbol.id);
    }
  }

 private:
  bool joins(int32_t rank, TokenId left, TokenId right) const {
    return options_.merges[rank].left == left && options_.merges[rank].right == right;
  }

  TokenId byte_id(char byte) const { return byte_ids_[static_cast<unsigned char>(byte)]; }

  std::vector<Symbol> characters_of(std::string_view word) const {
    std::vector<Symbol> symbols;
    symbols.reserve(word.size());
    const auto add = [&](TokenId id) {
      const auto place = static_cast<int32_t>(symbols.size());
      symbols.push_back({.id = id, .previous = place - 1, .next = place + 1});
    };
    while (!word.empty()) {
      const std::string_view character = word.substr(0, first_utf8(word).size);
      word.remove_prefix(character.size());
      if (const std::optional<TokenId> id = vocabulary_.find(character)) {
        add(*id);
      } else if (std::ranges::all_of(character, [&](char byte) { return byte_id(byte) != none; })) {
        for (const char byte : character) add(byte_id(byte));
      } else if (options_.unknown) {
        const bool follows_unknown = !symbols.empty() && symbols.back().id == options_.unknown;
        if (!follows_unknown || !options_.fuse_unknown) add(*options_.unknown);
      }
    }
    if (!symbols.empty()) symbols.back().next = none;
    return symbols;
  }

  /// Applies the merge of lowest rank, leftmost first, until none is left.
  void merge_all(std::vector<Symbol>& symbols) const {
    std::vector<uint64_t> storage;
    storage.reserve(symbols.size());
    std::priority_queue queue(std::greater<>(), std::move(storage));  // of (rank, place of the left symbol)
    const auto offer = [&](int32_t place) {
      if (place == none || symbols[place].next == none) return;
      const TokenId left = symbols[place].id;
      const TokenId right = symbols[symbols[place].next].id;
      const std::optional<int32_t> rank =
          ranks_.find(pack(left, right), [&](int32_t other) { return joins(other, left, right); });
      if (rank) queue.push(pack(*rank, place));
    };
    for (int32_t place = 0; place < std::ssize(symbols); ++place) offer(place);
    while (!queue.empty()) {
      const auto rank = static_cast<int32_t>(queue.top() >> 32);
      const auto place = static_cast<int32_t>(queue.top());
      queue.pop();
      Symbol& left = symbols[place];
      if (left.next == none || !joins(rank, left.id, symbols[left.next].id)) continue;  // another merge came first
      Symbol& right = symbols[left.next];
      left.id = options_.merges[rank].result;
      left.next = right.next;
      right.id = none;
      if (left.next != none) symbols[left.next].previous = place;
      offer(left.previous);
      offer(place);
    }
  }

  Vocabulary vocabulary_;
  BpeOptions options_;
  IndexTable ranks_;  // indices into the merges, by their two ids
  std::array<TokenId, 256> byte_ids_{};
};

}  // namespace

std::unique_ptr<const WordModel> make_bpe(Vocabulary vocabulary, BpeOptions options) {
  return std::make_unique<const Bpe>(std::move(vocabulary), std::move(options));
}

}  // namespace treadle::tokenization
