#include "treadle/text/tokenizer/added_tokens.h"

#include <utf8proc.h>

#include <algorithm>
#include <tuple>

#include "treadle/base/utf8.h"
#include "treadle/text/tokenizer/characters.h"

namespace treadle::tokenization {
namespace {

Utf8Character last_utf8(std::string_view text) {
  size_t begin = text.size() - 1;
  while (begin > 0 && (static_cast<unsigned char>(text[begin]) & 0xC0) == 0x80) --begin;
  return first_utf8(text.substr(begin));
}

/// Letters, marks, decimal and letter-like numbers, connectors, and the two joiners.
bool is_word(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC ||
         code == 0x200C || code == 0x200D;
}

bool touches_word(std::string_view before, std::string_view after) {
  return (!before.empty() && is_word(last_utf8(before).code)) || (!after.empty() && is_word(first_utf8(after).code));
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty() && is_white_space(last_utf8(text).code)) text.remove_suffix(last_utf8(text).size);
  return text;
}

std::string_view without_leading_space(std::string_view text) {
  while (!text.empty() && is_white_space(first_utf8(text).code)) text.remove_prefix(first_utf8(text).size);
  return text;
}

}  // namespace

AddedTokenMatcher::AddedTokenMatcher(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.text.empty(); });
  std::ranges::sort(tokens_, {}, [](const AddedToken& token) { return std::tie(token.text, token.id); });
  const auto repeated = std::ranges::unique(tokens_, {}, &AddedToken::text);
  tokens_.erase(repeated.begin(), repeated.end());
  for (const AddedToken& token : tokens_) first_bytes_.set(static_cast<unsigned char>(token.text[0]));
}

const AddedToken* AddedTokenMatcher::longest_at(const MarkedText& marked, size_t begin) const {
  const std::string_view rest = marked.text().substr(begin);
  if (!first_bytes_[static_cast<unsigned char>(rest[0])]) return nullptr;
  const AddedToken* longest = nullptr;
  std::span<const AddedToken> candidates = tokens_;  // those that go on past the first `i` bytes of `rest`
  for (size_t i = 0; i < rest.size() && !candidates.empty(); ++i) {
    candidates =
        std::ranges::equal_range(candidates, static_cast<unsigned char>(rest[i]), {},
                                 [i](const AddedToken& token) { return static_cast<unsigned char>(token.text[i]); });
    if (candidates.empty() || candidates[0].text.size() > i + 1) continue;
    if (!candidates[0].control || !marked.any_literal(begin, begin + i + 1)) longest = candidates.data();
    candidates = candidates.subspan(1);
  }
  return longest;
}

std::vector<Segment> AddedTokenMatcher::split(const MarkedText& marked) const {
  const std::string_view text = marked.text();
  std::vector<Segment> segments;
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const AddedToken* token = longest_at(marked, at);
    if (token == nullptr) {
      ++at;
      continue;
    }
    size_t begin = at;
    at += token->text.size();
    if (token->single_word && touches_word(text.substr(0, begin), text.substr(at))) continue;
    if (token->strip_left) begin = done + without_trailing_space(text.substr(done, begin - done)).size();
    if (token->strip_right) at = text.size() - without_leading_space(text.substr(at)).size();
    if (begin > done) segments.push_back({.begin = done, .end = begin});
    segments.push_back({.token = token->id});
    done = at;
  }
  if (done < text.size()) segments.push_back({.begin = done, .end = text.size()});
  return segments;
}

}  // namespace treadle::tokenization
