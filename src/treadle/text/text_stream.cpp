#include "treadle/text/text_stream.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/utf8.h"

namespace treadle {

TextStream::StopString::StopString(std::string text) : text_(std::move(text)), borders_(text_.size() + 1) {
  if (text_.empty()) fail(ErrorKind::invalid_argument, "A stop string is empty, so it would end every answer at once.");
  require_utf8(text_, "A stop string");
  for (size_t i = 1; i < text_.size(); ++i) borders_[i + 1] = advance(text_[i]);
  matched_ = 0;
}

size_t TextStream::StopString::advance(char byte) {
  while (matched_ > 0 && text_[matched_] != byte) matched_ = borders_[matched_];
  if (text_[matched_] == byte) ++matched_;
  return matched_;
}

TextStream::TextStream(Tokenizer tokenizer, std::vector<std::string> stop_strings, bool starts_text)
    : tokenizer_(std::move(tokenizer)), drop_space_(starts_text && tokenizer_.drops_first_space()) {
  for (std::string& text : stop_strings) stop_strings_.emplace_back(std::move(text));
}

std::string TextStream::push(TokenId id) {
  std::string_view piece = tokenizer_.piece(id);
  if (stopped_ || piece.empty() || tokenizer_.is_control(id)) return {};
  if (std::exchange(drop_space_, false) && piece.starts_with(' ')) piece.remove_prefix(1);

  incomplete_ += piece;
  std::string text;
  size_t used = 0;
  while (used < incomplete_.size()) {
    const Utf8Character character = first_utf8(std::string_view(incomplete_).substr(used));
    if (character.status == Utf8Character::Status::incomplete) break;
    append_utf8(text, character.code);
    used += character.size;
  }
  incomplete_.erase(0, used);
  return release(text);
}

std::string TextStream::finish() {
  std::string text;
  if (!stopped_ && !incomplete_.empty()) text = release("\uFFFD");
  incomplete_.clear();
  return text + std::exchange(held_, {});
}

std::string TextStream::release(std::string_view text) {
  size_t partial = held_.size();
  for (const char byte : text) {
    held_ += byte;
    partial = 0;
    size_t whole = 0;
    for (StopString& stop : stop_strings_) {
      const size_t matched = stop.advance(byte);
      partial = std::max(partial, matched);
      if (matched == stop.size()) whole = std::max(whole, matched);
    }
    if (whole > 0) {
      stopped_ = true;
      stop_string_ = held_.substr(held_.size() - whole);
      held_.resize(held_.size() - whole);
      return std::exchange(held_, {});
    }
  }
  std::string certain = held_.substr(0, held_.size() - partial);
  held_.erase(0, certain.size());
  return certain;
}

}  // namespace treadle
