#pragma once

#include <memory>
#include <vector>

#include "treadle/text/reply.h"
#include "treadle/text/tokenizer.h"

namespace treadle {

/// Splits generated tokens into reasoning, content and tool calls as they arrive. The deltas join to the same reply
/// however the text was cut into tokens. No output of a model is an error: what is not a call is content.
class ReplyParser {
 public:
  class Reader;

  /// `ReplyFormat::parser` makes one.
  explicit ReplyParser(std::unique_ptr<Reader> reader);
  ReplyParser(ReplyParser&&) noexcept;
  ReplyParser& operator=(ReplyParser&&) noexcept;
  ~ReplyParser();

  /// What this token makes certain. It takes every generated token, control and stop tokens too.
  std::vector<ReplyDelta> push(TokenId id);
  /// What was held back, for when no more tokens come.
  std::vector<ReplyDelta> finish();

  /// The deltas so far, joined.
  const Reply& reply() const;
  /// How many of the tokens were reasoning, with its markers.
  int64_t reasoning_tokens() const;

 private:
  std::unique_ptr<Reader> reader_;
};

}  // namespace treadle
