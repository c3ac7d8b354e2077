#include "treadle/text/grammar/token_index.h"

#include <algorithm>

#include "treadle/base/utf8.h"

namespace treadle::grammar {
namespace {

/// The number of characters, or 0 unless all are whole and in the set.
size_t length_within(std::string_view text, const CharacterSet& characters) {
  size_t length = 0;
  for (; !text.empty(); ++length) {
    const Utf8Character character = first_utf8(text);
    if (character.status != Utf8Character::Status::valid || !characters.contains(character.code)) return 0;
    text.remove_prefix(character.size);
  }
  return length;
}

}  // namespace

std::string control_bytes(std::string_view spelling) { return "\xFF" + std::string(spelling) + "\xFE"; }

TokenTrie::TokenTrie(std::vector<Entry> tokens) {
  std::sort(tokens.begin(), tokens.end());
  std::vector<size_t> path;  // the nodes of the previous token
  const auto leave = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes_[path.back()].after = static_cast<uint32_t>(nodes_.size());
  };
  std::string_view previous;
  for (const auto& [bytes, id] : tokens) {
    // The last byte always gets a node of its own, so that two tokens may have the same bytes.
    leave(std::mismatch(bytes.begin(), bytes.end() - 1, previous.begin(), previous.end()).first - bytes.begin());
    while (path.size() < bytes.size()) {
      Node& node = nodes_.emplace_back();
      node.depth = path.size();
      node.byte = static_cast<uint8_t>(bytes[path.size()]);
      path.push_back(nodes_.size() - 1);
    }
    nodes_.back().token = id;
    longest_ = std::max(longest_, bytes.size());
    previous = bytes;
  }
  leave(0);
}

void TokenTrie::allow_accepted(Recognizer& recognizer, Recognizer::Node from, std::span<uint32_t> mask) const {
  std::vector<Recognizer::Node> reached(longest_ + 1, from);  // by depth
  for (size_t index = 0; index < nodes_.size();) {
    const Node& node = nodes_[index];
    const Recognizer::Node next = recognizer.next(reached[node.depth], node.byte);
    if (next == Recognizer::dead) {
      index = node.after;
      continue;
    }
    reached[node.depth + 1] = next;
    if (node.token >= 0) allow(mask, node.token);
    ++index;
  }
}

TokenIndex::TokenIndex(Tokenizer source, std::vector<TokenId> stops)
    : tokenizer(std::move(source)), stop_tokens(std::move(stops)), words((tokenizer.size() + 31) / 32) {
  std::erase_if(stop_tokens, [&](TokenId id) { return id < 0 || id >= tokenizer.size(); });
  const CharacterSet plain = ~(CharacterSet::between(0, 0x1F) | CharacterSet::of(U"\"\\<\u2028\u2029"));
  plain_characters = plain.utf8();
  plain_masks.fill(std::vector<uint32_t>(words));

  std::vector<TokenTrie::Entry> tokens;
  std::vector<TokenTrie::Entry> others;
  for (TokenId id = 0; id < tokenizer.size(); ++id) {
    std::string text = bytes(id);
    if (text.empty()) continue;
    if (const size_t length = length_within(text, plain); length == 0 || length > longest_plain) {
      others.emplace_back(text, id);
    } else {
      for (size_t most = length; most <= longest_plain; ++most) allow(plain_masks[most], id);
    }
    tokens.emplace_back(std::move(text), id);
  }
  all = TokenTrie(std::move(tokens));
  not_plain = TokenTrie(std::move(others));
}

bool TokenIndex::is_stop(TokenId id) const { return std::ranges::find(stop_tokens, id) != stop_tokens.end(); }

std::string TokenIndex::bytes(TokenId id) const {
  const std::string_view piece = tokenizer.piece(id);
  if (is_stop(id) || piece.find_first_of("\xFE\xFF") != std::string_view::npos) return {};
  return tokenizer.is_control(id) ? control_bytes(piece) : std::string(piece);
}

}  // namespace treadle::grammar
