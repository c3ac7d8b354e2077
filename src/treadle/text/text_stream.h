#pragma once

#include <string>
#include <string_view>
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
  /// Whether a stop string has ended the text. The first to be completed does so, and the longest of those.
  bool stopped() const { return stopped_; }
  const std::string& stop_string() const { return stop_string_; }

 private:
  /// Looks for one stop string a byte at a time (Knuth-Morris-Pratt).
  class StopString {
   public:
    explicit StopString(std::string text);

    /// Takes the next byte, and returns how many bytes of the stop string now end the text.
    size_t advance(char byte);
    size_t size() const { return text_.size(); }

   private:
    std::string text_;
    std::vector<size_t> borders_;  // [n]: the longest proper prefix that also ends the first n bytes
    size_t matched_ = 0;
  };

  /// Takes whole characters, and returns the text that can no longer be part of a stop string.
  std::string release(std::string_view text);

  Tokenizer tokenizer_;
  std::vector<StopString> stop_strings_;
  std::string incomplete_;  // the first bytes of a character
  std::string held_;        // text that may begin a stop string
  std::string stop_string_;
  bool drop_space_;
  bool stopped_ = false;
};

}  // namespace treadle
