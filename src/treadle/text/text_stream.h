#pragma once

#include <string>
#include <vector>

#include "treadle/text/tokenizer.h"

namespace treadle {

/// Turns generated tokens into text as they arrive. What it returns is whole UTF-8, never holds a stop string or a
/// control token, and joins to the same text however the tokens were cut.
class TextStream {
 public:
  /// `starts_text` says that no text precedes the first token, so that a space which the tokenizer puts before every
  /// text is dropped. An empty stop string is an error.
  TextStream(Tokenizer tokenizer, std::vector<std::string> stop_strings, bool starts_text);

  /// The text that this token makes certain.
  std::string push(TokenId id);
  /// What was held back, for when no more tokens come.
  std::string finish();
  /// Whether a stop string has ended the text.
  bool stopped() const;
};

}  // namespace treadle
